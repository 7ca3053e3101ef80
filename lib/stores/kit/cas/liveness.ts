import { POLL_INTERVAL, WAITER_TTL } from '../../../contract/store.js';
import type { StoreContext } from '../../../contract/store.js';
import type { CasBackend } from './backend.js';
import { MICROS } from './entries.js';
import type { Waiter } from './entries.js';
import type { StoredState } from './stored-state.js';

/** The polls of many keys share one beat. */
const BEAT_SPACING = POLL_INTERVAL / 2;

/** Proves that this process is alive, and finds the holders and waiters of those that are not. */
export class Liveness {
  private heartbeats: ReadonlyMap<string, number> = new Map();
  private lastBeatAt = -Infinity;
  private isFailing = false;
  private closed = false;

  constructor(
    private readonly backend: CasBackend,
    private readonly context: StoreContext,
  ) {}

  async beat(): Promise<void> {
    const now = this.context.clock.now();
    if (now < this.lastBeatAt + BEAT_SPACING) return;
    this.lastBeatAt = now;
    try {
      await this.backend.heartbeats?.beat(WAITER_TTL * MICROS);
      this.isFailing = false;
    } catch (error) {
      if (this.isFailing || this.closed) return;
      this.isFailing = true;
      this.context.listener.warn(`Waiters may lose their places: ${(error as Error).message}`);
    }
  }

  /** Gives a promise only if it has to ask the back end. */
  dropDead(state: StoredState): Promise<unknown> | undefined {
    const holders = this.dropUnpinned(state);
    const waiters = this.dropSilent(state);
    return holders && waiters ? Promise.all([holders, waiters]) : (holders ?? waiters);
  }

  close(): void {
    this.closed = true;
  }

  private dropUnpinned(state: StoredState): Promise<unknown> | undefined {
    const probes: Promise<void>[] = [];
    for (const holder of state.holders.values()) {
      if (!holder.pin || holder.owner.session === this.context.session) continue;
      const probe = this.backend.isPinned?.(holder.pin).then((isPinned) => {
        if (!isPinned) state.removeHolder(holder);
      });
      if (probe) probes.push(probe);
    }
    return probes.length > 0 ? Promise.all(probes) : undefined;
  }

  private dropSilent(state: StoredState): Promise<void> | undefined {
    const isSilent = ({ owner: { session } }: Waiter): boolean =>
      session !== this.context.session &&
      (state.aliveUntil.get(session) ?? 0) <= state.now &&
      (this.heartbeats.get(session) ?? 0) <= state.now;
    if (![...state.waiters.values()].some(isSilent)) return undefined;
    if (!this.backend.heartbeats) return void state.removeWaiters(isSilent);
    return this.backend.heartbeats.read().then((heartbeats) => {
      this.heartbeats = heartbeats;
      state.removeWaiters(isSilent);
    });
  }
}
