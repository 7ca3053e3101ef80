import { hash, randomUUID } from 'node:crypto';
import type { Access, LockMode } from '../contract/store.js';
import { BUILT_IN_SETTINGS } from './options.js';
import type { StoreSession } from './transport/store-session.js';

/** What `adopt` needs to know of the lock. None of it is trusted until the store knows the digest. */
export interface TicketTerms {
  readonly store: string;
  readonly keys: readonly { readonly key: string; readonly mode: LockMode }[];
  readonly permits: number;
  readonly weight: number;
}

export function issueTicket(terms: TicketTerms): string {
  const body = Buffer.from(JSON.stringify(terms)).toString('base64url');
  // Unlike `randomBytes`, it draws on a pool, and so is many times faster.
  return `${body}.${randomUUID()}`;
}

/** Throws on text that is not a ticket. */
export function termsOf(ticket: string): TicketTerms {
  return JSON.parse(Buffer.from(ticket.split('.')[0]!, 'base64url').toString()) as TicketTerms;
}

/** The ticket's name in the store. It covers the whole text, so an altered ticket fits no lock. */
export function digestOf(ticket: string): string {
  return hash('sha256', ticket).slice(0, 32);
}

/** Frees whichever of these keys the ticket has. A store that is down keeps them for its ttl. */
export async function voidTicket(
  session: StoreSession,
  ticket: string,
  places: readonly (Access & { readonly key: string })[],
): Promise<void> {
  const digest = digestOf(ticket);
  const terms = { ttl: BUILT_IN_SETTINGS.ttl, holdAtLeast: 0, queue: false, tokenSpan: 1 };
  const frees = places.map(async ({ key, mode, permits, weight = 1 }) => {
    const claim = { id: session.claimants.nextId(), key, mode, permits, weight, ...terms };
    const mayHold = await session
      .ask((store) => store.adopt!(claim, digest), key)
      .catch(() => true);
    if (mayHold) await new Promise((resolve) => session.release(claim, 0, resolve));
  });
  await Promise.all(frees);
}
