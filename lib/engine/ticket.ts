import { createHash, randomBytes } from 'node:crypto';
import type { LockMode } from '../contract/store.js';

/** What `adopt` needs to know of the lock. None of it is trusted until the store knows the digest. */
export interface TicketTerms {
  readonly store: string;
  readonly keys: readonly { readonly key: string; readonly mode: LockMode }[];
  readonly permits: number;
  readonly weight: number;
}

export function issueTicket(terms: TicketTerms): string {
  const body = Buffer.from(JSON.stringify(terms)).toString('base64url');
  return `${body}.${randomBytes(16).toString('base64url')}`;
}

/** Throws on text that is not a ticket. */
export function termsOf(ticket: string): TicketTerms {
  return JSON.parse(Buffer.from(ticket.split('.')[0]!, 'base64url').toString()) as TicketTerms;
}

/** The ticket's name in the store. It covers the whole text, so an altered ticket fits no lock. */
export function digestOf(ticket: string): string {
  return createHash('sha256').update(ticket).digest('hex').slice(0, 32);
}
