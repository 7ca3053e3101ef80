import { mayJoin } from '../../contract/admission.js';
import type { Claim, Grant, StoreContext } from '../../contract/store.js';

/** A claim's place in a key, as a waiter or as a holder. */
export interface Place {
  readonly id: string;
  readonly claim: Claim;
  readonly owner: StoreContext;
  since: number;
  expiresAt: number;
  token: number;
}

export class KeyState {
  readonly holders = new Map<string, Place>();
  readonly queue = new Map<string, Place>();
  /** No holder expires before this, which spares most requests a pass over the holders. */
  nextExpiry = Infinity;

  get anyHolder(): Place | undefined {
    return this.holders.values().next().value;
  }

  admits(claim: Claim): boolean {
    return mayJoin(this.anyHolder?.claim, this.holders.size, claim);
  }

  prolong(holder: Place, ttl: number): void {
    holder.expiresAt = performance.now() + ttl;
    this.nextExpiry = Math.min(this.nextExpiry, holder.expiresAt);
  }

  dropExpired(now: number): void {
    if (now < this.nextExpiry) return;
    this.nextExpiry = Infinity;
    for (const { id, expiresAt } of this.holders.values()) {
      if (expiresAt <= now) this.holders.delete(id);
      else this.nextExpiry = Math.min(this.nextExpiry, expiresAt);
    }
  }
}

const SMALLEST_SWEEP = 1024;

/** The keys of one memory store, shared by all of its connections. */
export class LockTable {
  readonly keys = new Map<string, KeyState>();
  private lastToken = 0;
  private sweepAtSize = SMALLEST_SWEEP;

  /** Runs `change` on the key as it is now, then admits whoever may enter. */
  update<T>(key: string, change: (state: KeyState) => T): T {
    const state = this.keys.get(key) ?? this.create(key);
    this.advance(state);
    const result = change(state);
    this.advance(state);
    if (state.holders.size === 0) this.keys.delete(key);
    return result;
  }

  grant(state: KeyState, place: Place): Grant {
    if (!state.holders.has(place.id)) {
      // Counting from the wall clock keeps tokens growing across restarts of the process.
      place.token = Math.max(this.lastToken + 1, Date.now() * 1000);
      place.since = performance.now();
      this.lastToken = place.token + place.claim.tokenSpan - 1;
      state.holders.set(place.id, place);
    }
    state.prolong(place, place.claim.ttl);
    return { status: 'granted', token: place.token, ttl: place.claim.ttl };
  }

  private advance(state: KeyState): void {
    const now = performance.now();
    state.dropExpired(now);
    for (const place of state.queue.values()) {
      if (!state.admits(place.claim)) return;
      state.queue.delete(place.id);
      const grant = this.grant(state, place);
      // Later, so that the listener never runs in the middle of a change.
      void Promise.resolve().then(() => place.owner.listener.granted(place.claim.id, grant, now));
    }
  }

  private create(key: string): KeyState {
    if (this.keys.size >= this.sweepAtSize) this.sweep();
    const state = new KeyState();
    this.keys.set(key, state);
    return state;
  }

  /** Forgets the expired keys that nobody came back to. */
  private sweep(): void {
    for (const key of this.keys.keys()) this.update(key, () => undefined);
    this.sweepAtSize = Math.max(SMALLEST_SWEEP, this.keys.size * 2);
  }
}
