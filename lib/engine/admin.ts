import type {
  Finding,
  HeldLock,
  LockState,
  LockWaiter,
  StoreConnection,
} from '../contract/store.js';
import { LockStoreError, LockUsageError } from '../core/errors.js';
import { checkKey } from '../core/keys.js';
import { awaitedBy } from './deadlock/annotation.js';
import { sanitize } from './transport/store-session.js';
import type { StoreSession } from './transport/store-session.js';

// What an operator asks of a store. None of it waits behind the breaker.

export async function inspect(session: StoreSession, key: string): Promise<LockState> {
  checkKey(key);
  return forUsers(session, await ask(session, (connection) => connection.inspect(key), key));
}

export async function* list(session: StoreSession, prefix: string): AsyncGenerator<HeldLock> {
  if (prefix !== '') checkKey(prefix);
  await ping(session);
  try {
    // No deadline here: a page of a large store may come after many empty ones.
    for await (const lock of session.connect().list(prefix)) yield forUsers(session, lock);
  } catch (error) {
    throw failure(session, error);
  }
}

export async function forceRelease(session: StoreSession, key: string): Promise<boolean> {
  checkKey(key);
  const held = await ask(session, (connection) => connection.forceRelease(key), key);
  for (const claimant of session.claimants.all()) {
    if (claimant.claim.key === key) claimant.recheck();
  }
  return held;
}

export function ping(session: StoreSession): Promise<void> {
  return ask(session, (connection) => connection.ping());
}

export async function diagnose(session: StoreSession): Promise<Finding[]> {
  try {
    return (await session.connect().diagnose?.()) ?? [];
  } catch (error) {
    throw failure(session, error);
  }
}

async function ask<T>(
  session: StoreSession,
  send: (connection: StoreConnection) => Promise<T>,
  key?: string,
): Promise<T> {
  try {
    return await session.ask(send, key);
  } catch (error) {
    throw failure(session, error, key);
  }
}

function failure(session: StoreSession, error: unknown, key?: string): Error {
  if (error instanceof LockUsageError) return error;
  const fault = sanitize(error, key);
  return new LockStoreError(`Lock store "${session.name}" failed (${fault.message})`, key, fault);
}

/** Gives the tokens that holders see, and leaves out what only deadlock detection needs. */
function forUsers<State extends LockState>(session: StoreSession, state: State): State {
  const holders = state.holders.map((holder) => {
    const waitingFor = [...new Set(awaitedBy(holder).map(({ key }) => key))];
    const token = session.publicToken(holder.token);
    return { ...shown(holder), token, ...(waitingFor.length > 0 && { waitingFor }) };
  });
  return { ...state, holders, waiters: state.waiters.map(shown) };
}

function shown<Party extends LockWaiter>(party: Party): Party {
  const hidden = [
    'claim',
    'annotation',
    ...((party.permits ?? 1) > 1 ? [] : ['permits', 'weight']),
  ];
  const fields = Object.entries(party).filter(([name]) => !hidden.includes(name));
  return Object.fromEntries(fields) as Party;
}
