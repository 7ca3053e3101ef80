import { POLL_INTERVAL, WAITER_TTL } from '../../../contract/store.js';
import type { StoreContext } from '../../../contract/store.js';
import type { Backlog } from './backlog.js';
import { byArrival, isExclusive, MICROS } from './entries.js';
import type { Holder, Waiter } from './entries.js';
import type { StoredState } from './stored-state.js';

/** A record lists about this many waiters, and at least two of each process. */
const LISTED = 16;
const FEWEST_LISTED = 2;

/**
 * This connection's waiters on one key, in order of arrival. The key's record lists only the first
 * few, and one more that stands for the rest, so its size does not grow with the queue. Each change
 * writes them anew from here, which also restores waiters that were passed over or lost.
 */
export class LocalQueue {
  private readonly waiters = new Map<number, Waiter>();
  private lastArrival?: Waiter;
  private askedAt = 0;
  private hasUnlisted = false;

  constructor(
    private readonly context: StoreContext,
    private readonly backlog: Backlog,
  ) {}

  get size(): number {
    return this.waiters.size;
  }

  has(id: number): boolean {
    return this.waiters.has(id);
  }

  add(waiter: Waiter): void {
    this.waiters.set(waiter.id, waiter);
    this.lastArrival = waiter;
    this.backlog.add(waiter);
  }

  /** @param wasServed It left from the head, so readers of the backlog know that it is gone. */
  remove(id: number, wasServed: boolean): void {
    if (this.waiters.delete(id)) this.backlog.remove(id, wasServed);
  }

  /** The engine has asked for one of the waiters, which proves them all alive. */
  noteRequest(): void {
    this.askedAt = this.context.clock.now();
  }

  /** Makes the state list the first of these waiters, each at the place of its arrival. */
  listIn(state: StoredState, hasHeartbeat: boolean): void {
    const { session, clock } = this.context;
    const others = [...state.waiters.values()].filter(({ owner }) => owner.session !== session);
    const before = state.storedWaiters.filter(({ owner }) => owner.session === session);
    const lifeLeft = this.askedAt + WAITER_TTL - clock.now();
    const listed = lifeLeft > 0 ? this.firstWaiting(state, others) : [];

    // Listing more or fewer is worth no write, which would only race with the holder's.
    if (lifeLeft > 0 ? !this.isCoveredBy(before, state) : before.length > 0) state.changed = true;
    state.waiters.clear();
    for (const waiter of [...others, ...listed].sort(byArrival)) state.addWaiter(waiter);
    if (this.lastArrival) state.noteArrival(this.lastArrival);
    this.hasUnlisted = [...before, ...listed].some(({ backlog }) => backlog !== undefined);
    if (listed.length === 0) return;

    // With a heartbeat, this only rides along with other changes, which spares short waits theirs.
    const aliveUntil = state.now + Math.floor(lifeLeft * MICROS);
    const gain = aliveUntil - (state.aliveUntil.get(session) ?? 0);
    if (!hasHeartbeat && gain > (POLL_INTERVAL / 2) * MICROS) state.changed = true;
    state.aliveUntil.set(session, aliveUntil);
  }

  /** The waiters that the state shows as holders. */
  admittedIn(state: StoredState): Holder[] {
    return [...state.holders.values()].filter(
      ({ owner, id, ticket }) => owner.session === this.context.session && !ticket && this.has(id),
    );
  }

  /** Lets `inspect` see the waiters that the record does not list. */
  publish(): void {
    this.backlog.publish(this.hasUnlisted && this.size > 0);
  }

  /** Whether the entries are the first of these waiters, and the last stands for any others. */
  private isCoveredBy(entries: Waiter[], state: StoredState): boolean {
    let index = 0;
    for (const { id } of this.waitingIn(state)) {
      const entry = entries[index++];
      if (entry?.id !== id) return false;
      if (entry.backlog !== undefined) return entry.backlog === this.backlog.id;
    }
    return index === entries.length;
  }

  private *waitingIn(state: StoredState): Iterable<Waiter> {
    for (const waiter of this.waiters.values()) {
      if (!state.holderOf(waiter.owner, waiter.id)) yield waiter;
    }
  }

  private firstWaiting(state: StoredState, others: Waiter[]): Waiter[] {
    const listed: Waiter[] = [];
    for (const waiter of this.waitingIn(state)) {
      const ahead = others.filter((other) => byArrival(other, waiter) < 0);
      // Claims that share the key may all enter at once, so for them every round trip counts.
      const isNear = isExclusive(waiter)
        ? listed.length + ahead.length < LISTED && ahead.every(({ backlog }) => !backlog)
        : listed.length < LISTED;
      if (isNear || listed.length < FEWEST_LISTED) listed.push(waiter);
      else return [...listed, { ...waiter, backlog: this.backlog.id }];
    }
    return listed;
  }
}
