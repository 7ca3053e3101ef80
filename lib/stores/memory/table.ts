import type { StoreContext } from '../../contract/store.js';
import type { Clock } from '../../core/clock.js';
import { MICROS } from '../kit/cas/entries.js';
import type { Entry } from '../kit/cas/entries.js';
import { KeyState } from '../kit/cas/key-state.js';
import type { Moment } from '../kit/cas/key-state.js';

const SMALLEST_SWEEP = 1024;

/** No waiter can die without the store. */
const isPresent = () => true;

/** Entries are never copied here, so an owner is still the context of its connection. */
export const listenerOf = ({ owner }: Entry) => (owner as StoreContext).listener;

/** The keys of one memory store. Nothing can come between a read and a write, so they change in place. */
export class MemoryTable {
  readonly keys = new Map<string, KeyState>();
  private lastToken = 0;
  private sweepAtSize = SMALLEST_SWEEP;

  /** Runs `change` on the key as it is now, then admits whoever may enter. */
  update<T>(key: string, clock: Clock, change: (state: KeyState) => T): T {
    if (this.keys.size >= this.sweepAtSize) this.sweep(clock);
    const time = clock.now();
    const moment = this.momentAt(time);
    const known = this.keys.get(key);
    const state = known ?? new KeyState(moment);
    state.advance(moment);
    this.admit(state, time);
    const result = change(state);
    this.admit(state, time);
    this.lastToken = Math.max(this.lastToken, state.token);
    if (state.isIdle) this.keys.delete(key);
    else if (!known) this.keys.set(key, state);
    return result;
  }

  private momentAt(time: number): Moment {
    // Counting from the wall clock keeps tokens growing across restarts of the process.
    const floor = Math.max(this.lastToken, Date.now() * MICROS - 1);
    const now = Math.ceil(time * MICROS);
    return { now, floor, graceUntil: -Infinity, mostHolders: Infinity, isPresent };
  }

  private admit(state: KeyState, time: number): void {
    for (const holder of state.admit()) {
      const grant = state.grantOf(holder);
      // Later, so that the listener never runs in the middle of a change.
      void Promise.resolve().then(() => listenerOf(holder).granted(holder.id, grant, time));
    }
  }

  /** Forgets the expired keys that nobody came back to. */
  private sweep(clock: Clock): void {
    this.sweepAtSize = Infinity;
    for (const key of this.keys.keys()) this.update(key, clock, () => undefined);
    this.sweepAtSize = Math.max(SMALLEST_SWEEP, this.keys.size * 2);
  }
}
