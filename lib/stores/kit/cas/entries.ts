import { weightOf } from '../../../contract/admission.js';
import type { Access, LockWaiter, StoreContext } from '../../../contract/store.js';

/** The store interface counts in ms. Entries and back ends count in µs, on the back end's clock. */
export const MICROS = 1000;

export type Owner = Pick<StoreContext, 'session' | 'host' | 'pid'>;

/** A claim's place in a key. */
export interface Entry extends Access {
  readonly owner: Owner;
  readonly id: number;
  /** When it arrived or, for a holder, when it was granted. */
  readonly since: number;
  readonly note?: string;
}

export interface Waiter extends Entry {
  readonly ttl: number;
  readonly tokenSpan: number;
  /** Only its own connection knows this. */
  readonly acceptsRun?: boolean;
  /** Set if it also stands for its owner's later waiters, whom the pages of this backlog list. */
  readonly backlog?: number;
}

export interface Holder extends Entry {
  readonly token: number;
  expires: number;
  annotation?: string;
  /** The ticket that the place belongs to, after a transfer. */
  readonly ticket?: string;
  /** The hold ends as soon as the back end finds this pin gone. */
  pin?: string;
  /** Only its own connection knows this. */
  run?: readonly number[];
}

export const claimName = ({ session }: Owner, id: number): string => `${session}:${id}`;

export const nameOf = (entry: Entry & { ticket?: string }): string =>
  entry.ticket ?? claimName(entry.owner, entry.id);

export const isExclusive = ({ mode, permits }: Access): boolean =>
  mode === 'write' && permits === 1;

/** The order of a queue. Claims that arrive together share a time, so a burst stays in one piece. */
export function byArrival(a: Entry, b: Entry): number {
  if (a.since !== b.since) return a.since - b.since;
  if (a.owner.session === b.owner.session) return a.id - b.id;
  return a.owner.session < b.owner.session ? -1 : 1;
}

export function describeEntry(entry: Entry, now: number): LockWaiter {
  const { owner, id, mode, permits, note, since } = entry;
  return {
    host: owner.host,
    pid: owner.pid,
    mode,
    age: Math.max(0, Math.round((now - since) / MICROS)),
    claim: claimName(owner, id),
    ...(permits > 1 && { permits, weight: weightOf(entry) }),
    ...(note !== undefined && { note }),
  };
}
