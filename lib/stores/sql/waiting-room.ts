import type { Grant } from '../../contract/store.js';
import type { NotificationListener } from './connections/driver.js';
import type { KeyState } from './key-state.js';
import type { Row } from './lock-table.js';

export interface WaitingRoomHooks {
  /** Reads the key, which leads to `observe`. */
  look(key: string): Promise<unknown>;
  granted(claimId: number, grant: Grant, since: number): void;
  passedOver(claimId: number): void;
}

interface Watch {
  readonly claims: Set<number>;
  /** Names the holders last seen. */
  holdersSeen?: number;
  movedAt: number;
  lookedAt: number;
  looking: boolean;
  /** Milliseconds between polls. */
  pace: number;
}

const FASTEST_POLL = 1;
const SLOWEST_POLL = 100;

/** Finds out when this connection's waiters are admitted: by a call, or else by one shared poll. */
export class WaitingRoom implements NotificationListener {
  private readonly watches = new Map<string, Watch>();
  /** Includes claims whose first answer is still to come, since a call can overtake it. */
  private readonly keys = new Map<number, string>();
  private isListening = false;
  private closed = false;
  private timer?: NodeJS.Timeout;
  private timerDue = Infinity;

  constructor(
    private readonly session: string,
    private readonly hooks: WaitingRoomHooks,
  ) {}

  expect(claimId: number, key: string): void {
    this.keys.set(claimId, key);
  }

  expects(claimId: number): boolean {
    return this.keys.has(claimId);
  }

  add(claimId: number, key: string): void {
    this.expect(claimId, key);
    const watch = this.watches.get(key);
    if (watch) return void watch.claims.add(claimId);
    const now = performance.now();
    const claims = new Set([claimId]);
    this.watches.set(key, { claims, movedAt: now, lookedAt: now, looking: false, pace: Infinity });
  }

  remove(claimId: number, key: string): void {
    this.keys.delete(claimId);
    const claims = this.watches.get(key)?.claims;
    if (claims?.delete(claimId) && claims.size === 0) this.watches.delete(key);
  }

  observe(state: KeyState, { key, sentAt }: Row): void {
    const watch = this.watches.get(key);
    if (!watch) return;
    for (const claimId of watch.claims) {
      if (state.isWaiting(claimId)) continue;
      this.remove(claimId, key);
      const grant = state.grantOf(claimId);
      if (grant) this.hooks.granted(claimId, grant, sentAt);
      else this.hooks.passedOver(claimId);
    }
    if (watch.claims.size === 0) return;

    const newestToken = state.holders.at(-1)?.token;
    watch.lookedAt = performance.now();
    if (watch.holdersSeen !== newestToken) watch.movedAt = watch.lookedAt;
    watch.holdersSeen = newestToken;
    watch.pace = this.paceOf(state, watch.lookedAt - watch.movedAt);
    this.pollWithin(watch.pace);
  }

  called(claimId: number): void {
    const key = this.keys.get(claimId);
    // A failed look is made up for by the engine, which asks again by itself.
    if (key !== undefined) this.hooks.look(key).catch(() => undefined);
  }

  listening(isListening: boolean): void {
    this.isListening = isListening;
    for (const key of new Set(this.keys.values())) this.hooks.look(key).catch(() => undefined);
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
  }

  /** Polls fast when our turn is near and holds are short, and ever slower during a long one. */
  private paceOf({ holders, waiters }: KeyState, stillFor: number): number {
    // No one announces that a row lock has gone with its process.
    const mayEndSilently = holders.some(({ pin, session }) => pin && session !== this.session);
    if (this.isListening && !mayEndSilently) return Infinity;
    const ahead = waiters.findIndex(({ session }) => session === this.session);
    return Math.min(SLOWEST_POLL, FASTEST_POLL * (1 + ahead) + stillFor / 4);
  }

  private pollWithin(pace: number): void {
    const delay = pace * (0.6 + 0.4 * Math.random());
    const due = performance.now() + delay;
    if (this.closed || due >= this.timerDue) return;
    clearTimeout(this.timer);
    this.timerDue = due;
    this.timer = setTimeout(this.poll, Math.ceil(delay)).unref();
  }

  private readonly poll = (): void => {
    this.timerDue = Infinity;
    const now = performance.now();
    let soonest = Infinity;
    for (const [key, watch] of this.watches) {
      if (watch.looking) continue;
      // Keys that are halfway due come along, so that they keep sharing one statement.
      if (now - watch.lookedAt >= watch.pace / 2) void this.pollKey(key, watch);
      else soonest = Math.min(soonest, watch.lookedAt + watch.pace - now);
    }
    this.pollWithin(soonest);
  };

  private async pollKey(key: string, watch: Watch): Promise<void> {
    watch.looking = true;
    await this.hooks.look(key).catch(() => {
      watch.pace = SLOWEST_POLL;
      this.pollWithin(SLOWEST_POLL);
    });
    watch.looking = false;
  }
}
