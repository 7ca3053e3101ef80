import type { Finding, HeldLock, LockState, StoreConnection } from '../contract/store.js';
import { LockStoreError, LockUsageError } from '../core/errors.js';
import { checkKey } from '../core/keys.js';
import type { StoreLink } from './store-link.js';

// What an operator asks of a store. None of it waits behind the breaker.

export async function inspect(link: StoreLink, key: string): Promise<LockState> {
  checkKey(key);
  return withPublicTokens(link, await ask(link, (connection) => connection.inspect(key), key));
}

export async function* list(link: StoreLink, prefix: string): AsyncGenerator<HeldLock> {
  if (prefix !== '') checkKey(prefix);
  await ping(link);
  try {
    // No deadline here: a page of a large store may come after many empty ones.
    for await (const lock of link.connect().list(prefix)) yield withPublicTokens(link, lock);
  } catch (error) {
    throw failure(link, error);
  }
}

export async function forceRelease(link: StoreLink, key: string): Promise<boolean> {
  checkKey(key);
  const held = await ask(link, (connection) => connection.forceRelease(key), key);
  for (const claimant of link.claimants.all()) {
    if (claimant.claim.key === key) claimant.recheck();
  }
  return held;
}

export function ping(link: StoreLink): Promise<void> {
  return ask(link, (connection) => connection.ping());
}

export async function diagnose(link: StoreLink): Promise<Finding[]> {
  try {
    return (await link.connect().diagnose?.()) ?? [];
  } catch (error) {
    throw failure(link, error);
  }
}

async function ask<T>(
  link: StoreLink,
  send: (connection: StoreConnection) => Promise<T>,
  key?: string,
): Promise<T> {
  try {
    return await link.ask(send, key);
  } catch (error) {
    throw failure(link, error, key);
  }
}

function failure(link: StoreLink, error: unknown, key?: string): Error {
  if (error instanceof LockUsageError) return error;
  const fault = link.sanitize(error, key);
  return new LockStoreError(`Lock store "${link.name}" failed (${fault.message})`, key, fault);
}

function withPublicTokens<State extends LockState>(link: StoreLink, state: State): State {
  const holders = state.holders.map((one) => ({ ...one, token: link.publicToken(one.token) }));
  return { ...state, holders };
}
