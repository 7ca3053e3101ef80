import { mayJoin, weightOf } from '../../../contract/admission.js';
import { LONGEST_RUN, WAITER_TTL } from '../../../contract/store.js';
import type { Answer, Claim, Grant, Later, LockState } from '../../../contract/store.js';
import type { StoreCapabilities } from '../../../contract/store.js';
import { byArrival, claimName, describeEntry, isExclusive, MICROS, nameOf } from './entries.js';
import type { Holder, Owner, Waiter } from './entries.js';

/** What a store has that follows these rules. */
export const ALL_CAPABILITIES: StoreCapabilities = {
  fifo: true,
  fencing: true,
  readLocks: true,
  semaphores: true,
  holdAtLeast: true,
  weights: true,
  notes: true,
  tickets: true,
  sessionBound: false,
};

/** What the rules need to know besides the key's own state. */
export interface Moment {
  readonly now: number;
  /** At least as high as every token that the state no longer shows. */
  readonly floor: number;
  /** Until then nothing new is granted, and holders may reclaim what the store has lost. */
  readonly graceUntil: number;
  /** Further claims wait. */
  readonly mostHolders: number;
  /** Whether the owner is sure to be alive, so that a hand-over may give it a full lease. */
  isPresent(owner: Owner): boolean;
}

/** The holders and the queue of one key, and every rule for them. It does no I/O. */
export class KeyState {
  /** Whether there is something to store. A lease that ran out is not: everyone can see that. */
  changed = false;
  /** The highest token given out. */
  token = 0;
  /** The highest token at a forced release, kept until the leases that it cut short would end. */
  eviction?: readonly [token: number, until: number];
  /** No lease ends before this, which spares most requests a pass over the holders. */
  nextExpiry = Infinity;
  readonly holders = new Map<string, Holder>();
  readonly waiters = new Map<string, Waiter>();
  private usedPermits = 0;
  private lastArrival?: Waiter;

  constructor(private moment: Moment) {}

  get now(): number {
    return this.moment.now;
  }

  get inGrace(): boolean {
    return this.now < this.moment.graceUntil;
  }

  /** Holders with tokens up to this have been evicted. */
  get evicted(): number {
    return this.eviction?.[0] ?? 0;
  }

  get isIdle(): boolean {
    return this.holders.size === 0 && this.waiters.size === 0;
  }

  /** Moves on to a later moment, and ends the leases that have run out. */
  advance(moment: Moment): void {
    this.moment = moment;
    if (this.now < this.nextExpiry) return;
    this.nextExpiry = Infinity;
    for (const holder of this.holders.values()) {
      if (holder.expires <= this.now) this.removeHolder(holder);
      else this.nextExpiry = Math.min(this.nextExpiry, holder.expires);
    }
  }

  acquire(owner: Owner, claim: Claim, pin?: string): Answer {
    const holder = this.holderOf(owner, claim.id);
    if (holder) {
      holder.pin = pin ?? holder.pin;
      this.prolong(holder, claim.ttl);
      if (claim.acceptsRun) this.reserveRun(holder, claim.ttl * MICROS);
      return this.grantOf(holder);
    }
    if (this.waiters.has(claimName(owner, claim.id))) return this.refusal();

    const { permits } = first(this.holders) ?? first(this.waiters) ?? claim;
    if (permits !== claim.permits) return { status: 'mismatch', permits };

    const waiter = this.entryOf(owner, claim);
    if (this.waiters.size === 0 && this.hasRoomFor(waiter)) {
      return this.grantOf(Object.assign(this.grant(waiter), { pin }));
    }
    if (!claim.queue) return this.refusal();
    this.addWaiter(waiter);
    this.changed = true;
    return this.refusal(true);
  }

  /** Returns whether the claim holds. */
  renew(owner: Owner, id: number, ttl: number): boolean {
    const holder = this.holderOf(owner, id);
    if (holder) this.prolong(holder, ttl);
    return holder !== undefined;
  }

  /** Returns whether the claim held. */
  release(owner: Owner, id: number, linger: number): boolean {
    if (this.waiters.delete(claimName(owner, id))) this.changed = true;
    const holder = this.holderOf(owner, id);
    if (!holder) return false;
    holder.annotation = undefined;
    if (linger > 0) this.prolong(holder, linger);
    else this.removeHolder(holder);
    return (this.changed = true);
  }

  /** Evicts the holders with tokens up to `newest`, and returns them. */
  evict(newest = this.token): Holder[] {
    const evicted = [...this.holders.values()].filter(({ token }) => token <= newest);
    for (const holder of evicted) {
      this.removeHolder(holder);
      const [token, until] = this.eviction ?? [0, 0];
      this.eviction = [Math.max(token, newest), Math.max(until, holder.expires)];
      this.changed = true;
    }
    return evicted;
  }

  transfer(owner: Owner, id: number, ticket: string, ttl: number): boolean {
    const holder = this.holderOf(owner, id);
    if (!holder) return this.holders.has(ticket);
    this.removeHolder(holder);
    const parked = { ...holder, ticket, annotation: undefined, pin: undefined };
    this.prolong(this.addHolder(parked), ttl);
    return true;
  }

  adopt(owner: Owner, claim: Claim, ticket: string): Grant | undefined {
    const adopted = this.holderOf(owner, claim.id);
    if (adopted) {
      this.prolong(adopted, claim.ttl);
      return this.grantOf(adopted);
    }
    const parked = this.holders.get(ticket);
    const fits = parked?.mode === claim.mode && parked.permits === claim.permits;
    if (!fits || weightOf(parked) !== weightOf(claim)) return undefined;
    this.removeHolder(parked);
    return this.grantOf(this.grant(this.entryOf(owner, claim)));
  }

  /** The adopter came in time, so its ticket must not run out while it is made to wait. */
  postponeAdoption(ticket: string): Later {
    const { later } = this;
    const parked = this.holders.get(ticket);
    const ttl = later.retryIn + WAITER_TTL;
    if (parked && this.msUntil(parked.expires) < ttl) this.prolong(parked, ttl);
    return later;
  }

  annotate(owner: Owner, id: number, text: string): void {
    const holder = this.holderOf(owner, id);
    if (!holder || (holder.annotation ?? '') === text) return;
    holder.annotation = text || undefined;
    this.changed = true;
  }

  /**
   * During a grace period, puts back a grant that the store has lost. Of two grants that exclude
   * each other, the one with the higher token came later, so the other had ended.
   */
  reclaim(owner: Owner, claim: Claim, token: number): void {
    if (!this.inGrace || token <= this.evicted || this.holderOf(owner, claim.id)) return;
    const lastReserved = token + claim.tokenSpan - 1 + (claim.acceptsRun ? LONGEST_RUN : 0);
    if (isExclusive(claim) && this.token > lastReserved) return;
    const rivals = [...this.holders.values()].filter(
      (holder) => holder.token === token || isExclusive(claim) || !mayJoin(holder, 0, claim),
    );
    if (rivals.some((rival) => rival.token >= token)) return;
    for (const rival of rivals) this.removeHolder(rival);
    this.waiters.delete(claimName(owner, claim.id));
    this.token = Math.max(this.token, lastReserved);
    this.hold(this.entryOf(owner, claim), token);
  }

  /** Grants the key to those at the head of the queue who may enter, and returns them. */
  admit(): Holder[] {
    const admitted: Holder[] = [];
    for (const [name, waiter] of this.waiters) {
      if (waiter.backlog !== undefined || !this.hasRoomFor(waiter)) break;
      this.waiters.delete(name);
      const isPresent = this.moment.isPresent(waiter.owner);
      // It may have just died, so it only gets a short lease until it asks again.
      const ttl = isPresent ? waiter.ttl : Math.min(waiter.ttl, WAITER_TTL * MICROS);
      const holder = this.grant({ ...waiter, ttl });
      if (isPresent && waiter.acceptsRun) this.reserveRun(holder, ttl);
      admitted.push(holder);
    }
    return admitted;
  }

  /** The head of the queue, if it could enter but stands for a backlog that its owner must list. */
  get dueBacklog(): Waiter | undefined {
    const head = first(this.waiters);
    return head?.backlog !== undefined && this.hasRoomFor(head) ? head : undefined;
  }

  holderOf(owner: Owner, id: number): Holder | undefined {
    return this.holders.get(claimName(owner, id));
  }

  grantOf({ token, expires, run }: Holder): Grant {
    const grant = { status: 'granted', token, ttl: this.msUntil(expires) } as const;
    return run ? { ...grant, run } : grant;
  }

  /** The answer to a claim that may not enter. It keeps its place in the queue even in grace. */
  refusal(joined = false): Answer {
    if (this.inGrace) return this.later;
    const retryIn = this.holders.size > 0 ? this.msUntil(this.nextExpiry + MICROS - 1) : undefined;
    return { status: 'taken', retryIn, joined };
  }

  /** The answer during a grace period. */
  get later(): Later {
    return { status: 'later', retryIn: this.msUntil(this.moment.graceUntil) + 1 };
  }

  /** @param lead How far ahead of the clock its leases were counted from. */
  describe(lead = 0): LockState {
    return {
      holders: Array.from(this.holders.values(), (holder) => ({
        ...describeEntry(holder, this.now),
        ...(holder.annotation && { annotation: holder.annotation }),
        token: holder.token,
        timeLeft: Math.max(this.msUntil(holder.expires - lead), 0),
      })),
      waiters: Array.from(this.waiters.values(), (waiter) => describeEntry(waiter, this.now)),
    };
  }

  addHolder(holder: Holder): Holder {
    this.holders.set(nameOf(holder), holder);
    this.usedPermits += weightOf(holder);
    this.nextExpiry = Math.min(this.nextExpiry, holder.expires);
    return holder;
  }

  removeHolder(holder: Holder): void {
    if (this.holders.delete(nameOf(holder))) this.usedPermits -= weightOf(holder);
  }

  addWaiter(waiter: Waiter): void {
    this.waiters.set(nameOf(waiter), waiter);
    this.noteArrival(waiter);
  }

  /** Those who arrive from now on come after this waiter. */
  noteArrival(waiter: Waiter): void {
    if (!this.lastArrival || byArrival(waiter, this.lastArrival) > 0) this.lastArrival = waiter;
  }

  removeWaiters(matches: (waiter: Waiter) => boolean): void {
    for (const [name, waiter] of this.waiters) {
      if (matches(waiter)) this.changed = this.waiters.delete(name);
    }
  }

  private hasRoomFor(waiter: Waiter): boolean {
    if (this.inGrace || this.holders.size >= this.moment.mostHolders) return false;
    return mayJoin(first(this.holders), this.usedPermits, waiter);
  }

  private entryOf(owner: Owner, claim: Claim): Waiter {
    const { id, mode, permits, weight, note, tokenSpan, acceptsRun } = claim;
    const last = this.lastArrival;
    const mayShareTime = last?.owner.session === owner.session && last.id < id;
    const since = last ? Math.max(this.now, last.since + (mayShareTime ? 0 : 1)) : this.now;
    const ttl = claim.ttl * MICROS;
    return { owner, id, mode, permits, weight, note, since, ttl, tokenSpan, acceptsRun };
  }

  private grant(waiter: Waiter): Holder {
    // The clock keeps tokens growing even when the store has lost its data.
    const token = Math.max(this.token + 1, this.moment.floor + 1, this.now);
    this.token = token + waiter.tokenSpan - 1;
    return this.hold(waiter, token);
  }

  private hold({ owner, id, mode, permits, weight, note, ttl }: Waiter, token: number): Holder {
    const [since, expires] = [this.now, this.now + ttl];
    this.changed = true;
    return this.addHolder({ owner, id, mode, permits, weight, note, since, token, expires });
  }

  private prolong(holder: Holder, ttl: number): void {
    holder.expires = this.now + Math.ceil(ttl * MICROS);
    this.nextExpiry = Math.min(this.nextExpiry, holder.expires);
    this.changed = true;
  }

  private reserveRun(holder: Holder, ttl: number): void {
    const run: number[] = [];
    for (const next of this.waiters.values()) {
      const follows = next.acceptsRun && next.owner.session === holder.owner.session;
      if (!follows || next.ttl !== ttl || run.length === LONGEST_RUN) break;
      run.push(next.id);
    }
    holder.run = run.length > 0 ? run : undefined;
    this.token = Math.max(this.token, holder.token + run.length);
  }

  private msUntil(time: number): number {
    return Math.floor((time - this.now) / MICROS);
  }
}

const first = <T>(entries: Map<string, T>): T | undefined => entries.values().next().value;
