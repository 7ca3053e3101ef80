import { admit, mayJoin } from '../../contract/admission.js';
import { POLL_INTERVAL, WAITER_TTL } from '../../contract/store.js';
import type { Claim, Grant, LockState, StoreContext } from '../../contract/store.js';
import { decodeState, encodeState } from './stored-state.js';
import type { Holder, Session, StoredState, Waiter } from './stored-state.js';

/** The interface counts in ms, and rows in µs. */
export const MICROS = 1000;

export type Identity = Pick<StoreContext, 'session' | 'host' | 'pid'>;

/** A key's row at one moment of the server's clock. */
export interface Reading {
  readonly now: number;
  /** At least as high as the tokens of all rows that have been cleaned up. */
  readonly floor: number;
  readonly state?: string;
}

export type Outcome = 'held' | 'joined' | 'waiting' | 'refused' | { readonly permits: number };

/** The rules for one key, as one session sees it at one moment. It does no I/O and reads no clock. */
export class KeyState {
  /** Whether there is something to write. What merely ran out needs none: everyone can see that. */
  changed = false;
  /** The claims of other sessions that were admitted. */
  readonly calls: Waiter[] = [];
  readonly now: number;
  private readonly stored: StoredState;
  private readonly myWaiters = new Set<number>();

  constructor(
    private readonly reading: Reading,
    private readonly me: Identity,
  ) {
    const now = (this.now = reading.now);
    const stored = (this.stored = decodeState(reading.state));
    stored.holders = stored.holders.filter(({ expires }) => expires > now);
    for (const { session, id } of stored.waiters) {
      if (session === me.session) this.myWaiters.add(id);
    }
  }

  get holders(): readonly Holder[] {
    return this.stored.holders;
  }

  get waiters(): readonly Waiter[] {
    return this.stored.waiters;
  }

  /** From then on the row says nothing that the token floor does not. */
  get expiresAt(): number {
    const { token, holders, waiters } = this.stored;
    const freeAt = holders.reduce((latest, { expires }) => Math.max(latest, expires), this.now);
    return Math.max(token, waiters.length > 0 ? freeAt + WAITER_TTL * MICROS : freeAt);
  }

  /** Milliseconds until the first lease runs out. */
  get retryIn(): number {
    const first = this.holders.reduce((end, { expires }) => Math.min(end, expires), Infinity);
    return Math.min(POLL_INTERVAL, Math.ceil((first - this.now) / MICROS));
  }

  acquire(claim: Claim, pin?: string): Outcome {
    const { id, mode, permits, tokenSpan } = claim;
    const { holders, waiters } = this.stored;
    if (this.renew(id, claim.ttl, pin)) return this.proveLife('held');
    if (this.myWaiters.has(id)) return this.proveLife('waiting');

    const other = holders[0] ?? waiters[0];
    if (other && other.permits !== permits) return { permits: other.permits };
    const mayEnter = waiters.length === 0 && mayJoin(holders[0], holders.length, claim);
    if (!mayEnter && !claim.queue) return 'refused';

    const [session, since, ttl] = [this.me.session, this.now, claim.ttl * MICROS];
    const entry = { session, id, mode, permits, since, ttl, tokenSpan };
    this.changed = true;
    if (mayEnter) {
      this.grant(entry).pin = pin;
      return this.proveLife('held');
    }
    waiters.push(entry);
    this.myWaiters.add(id);
    return this.proveLife('joined');
  }

  renew(id: number, ttl: number, pin?: string): boolean {
    const holder = this.holderOf(id);
    if (!holder) return false;
    holder.expires = this.now + ttl * MICROS;
    holder.pin = pin ?? holder.pin;
    return (this.changed = true);
  }

  /** Returns whether the claim held the key. */
  release(id: number, linger: number): boolean {
    if (this.myWaiters.has(id)) {
      this.passOver(this.isMine(id));
      this.admitWaiters();
      return false;
    }
    return linger > 0 ? this.renew(id, linger) : this.evict(this.isMine(id));
  }

  /** Returns whether any holder matched. */
  evict(matches: (holder: Holder) => boolean): boolean {
    if (!this.overlook(matches)) return false;
    this.admitWaiters();
    return (this.changed = true);
  }

  /** Treats the matching holders like ones whose leases ran out. */
  overlook(matches: (holder: Holder) => boolean): boolean {
    const before = this.holders.length;
    this.stored.holders = this.holders.filter((holder) => !matches(holder));
    return this.holders.length < before;
  }

  /** Takes the matching waiters out of the queue. */
  passOver(matches: (waiter: Waiter) => boolean): void {
    const gone = new Set(this.waiters.filter(matches));
    if (gone.size === 0) return;
    this.stored.waiters = this.waiters.filter((waiter) => !gone.has(waiter));
    for (const { session, id } of gone) if (session === this.me.session) this.myWaiters.delete(id);
    this.changed = true;
  }

  admitWaiters(): void {
    const admitted = admit(this.holders, this.waiters);
    for (const waiter of this.stored.waiters.splice(0, admitted.length)) {
      this.changed = true;
      const holder = this.grant(waiter);
      if (waiter.session === this.me.session) {
        this.myWaiters.delete(waiter.id);
      } else {
        // It may have just died, so its first lease is short.
        holder.expires = Math.min(holder.expires, this.now + WAITER_TTL * MICROS);
        this.calls.push(waiter);
      }
    }
  }

  isWaiting(id: number): boolean {
    return this.myWaiters.has(id);
  }

  sessionOf({ session }: Holder | Waiter): Session {
    return this.stored.sessions.get(session) as Session;
  }

  grantOf(id: number): Grant | undefined {
    const holder = this.holderOf(id);
    return holder && { status: 'granted', token: holder.token, ttl: this.until(holder.expires) };
  }

  describe(): LockState {
    const show = (entry: Holder | Waiter) => {
      const { host, pid } = this.sessionOf(entry);
      return { host, pid, mode: entry.mode, age: Math.max(0, -this.until(entry.since)) };
    };
    return {
      holders: this.holders.map((holder) => ({
        ...show(holder),
        token: holder.token,
        timeLeft: this.until(holder.expires),
      })),
      waiters: this.waiters.map(show),
    };
  }

  encode(): string {
    return encodeState(this.stored);
  }

  private grant({ session, id, mode, permits, ttl, tokenSpan }: Waiter): Holder {
    const { now, stored } = this;
    // The clock keeps tokens growing even when the database is restored from a backup.
    const token = Math.max(stored.token + 1, this.reading.floor + 1, now);
    stored.token = token + tokenSpan - 1;
    const holder = { session, id, mode, permits, since: now, token, expires: now + ttl };
    stored.holders.push(holder);
    return holder;
  }

  /** Rides along if the row is written anyway, which spares short waits their heartbeats. */
  private proveLife(outcome: Outcome): Outcome {
    const { session, host, pid } = this.me;
    this.stored.sessions.set(session, { host, pid, aliveUntil: this.now + WAITER_TTL * MICROS });
    return outcome;
  }

  private holderOf(id: number): Holder | undefined {
    return this.holders.find(this.isMine(id));
  }

  private isMine(id: number): (entry: Holder | Waiter) => boolean {
    return (entry) => entry.id === id && entry.session === this.me.session;
  }

  private until(time: number): number {
    return Math.floor((time - this.now) / MICROS);
  }
}
