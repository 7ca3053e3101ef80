import type { StoreContext } from '../../../contract/store.js';
import type { Timer } from '../../../core/clock.js';
import type { CasSubscriber } from './backend.js';
import type { KeyState } from './key-state.js';

export interface GrantWatcherHooks {
  /** Reads the key, which leads to `observe` or `forget`. */
  refresh(key: string): Promise<unknown>;
  keyOf(claimId: number): string | undefined;
  random(): number;
}

interface Watch {
  /** The key's last token, which changes with every grant. */
  token: number;
  movedAt: number;
  readAt: number;
  isReading: boolean;
  /** Milliseconds between polls. */
  interval: number;
}

const FASTEST_POLL = 1;
const SLOWEST_POLL = 100;

/** Has a key read when a waiter may have been admitted: on a notification, or else by polling. */
export class GrantWatcher implements CasSubscriber {
  private readonly watches = new Map<string, Watch>();
  private isListening = false;
  private closed = false;
  private timer?: Timer;
  private timerDue = Infinity;

  constructor(
    private readonly context: StoreContext,
    private readonly hooks: GrantWatcherHooks,
  ) {}

  /** Takes note of the latest state of a key that this connection waits for. */
  observe(key: string, state: KeyState): void {
    const readAt = this.context.clock.now();
    const last = this.watches.get(key);
    const movedAt = last?.token === state.token ? last.movedAt : readAt;
    const interval = this.intervalFor(state, readAt - movedAt);
    this.watches.set(key, { token: state.token, movedAt, readAt, isReading: false, interval });
    this.pollWithin(interval);
  }

  forget(key: string): void {
    this.watches.delete(key);
  }

  notified(claimId: number): void {
    const key = this.hooks.keyOf(claimId);
    if (key !== undefined) this.refresh(key);
  }

  listening(isListening: boolean): void {
    this.isListening = isListening;
    for (const key of [...this.watches.keys()]) this.refresh(key);
  }

  close(): void {
    this.closed = true;
    this.watches.clear();
    this.timer?.cancel();
  }

  /** Short when our turn is near and holds are short, and ever longer during a long hold. */
  private intervalFor({ holders, waiters }: KeyState, stillFor: number): number {
    const { session } = this.context;
    // No one announces that a pin has gone with its process.
    const mayEndSilently = [...holders.values()].some(
      ({ pin, owner }) => pin && owner.session !== session,
    );
    if (this.isListening && !mayEndSilently) return Infinity;
    const ahead = [...waiters.values()].findIndex(({ owner }) => owner.session === session);
    const isBehindOurs = [...holders.values()].every(({ owner }) => owner.session === session);
    // Our own release admits us with no poll.
    if (ahead < 0 || (ahead === 0 && isBehindOurs)) return SLOWEST_POLL;
    return Math.min(SLOWEST_POLL, FASTEST_POLL * (1 + ahead) + stillFor / 4);
  }

  private pollWithin(interval: number): void {
    const { clock } = this.context;
    const delay = interval * (0.6 + 0.4 * this.hooks.random());
    const due = clock.now() + delay;
    if (this.closed || due >= this.timerDue) return;
    this.timer?.cancel();
    this.timerDue = due;
    this.timer = clock.setTimer(this.poll, delay);
  }

  private readonly poll = (): void => {
    this.timerDue = Infinity;
    const now = this.context.clock.now();
    let soonest = Infinity;
    for (const [key, { isReading, readAt, interval }] of [...this.watches]) {
      if (isReading) continue;
      // Keys that are halfway due come along, so that they keep sharing one request.
      if (now - readAt >= interval / 2) this.refresh(key);
      else soonest = Math.min(soonest, readAt + interval - now);
    }
    this.pollWithin(soonest);
  };

  private refresh(key: string): void {
    const watch = this.watches.get(key);
    if (watch) watch.isReading = true;
    this.hooks.refresh(key).catch(() => {
      if (watch) Object.assign(watch, { isReading: false, interval: SLOWEST_POLL });
      this.pollWithin(SLOWEST_POLL);
    });
  }
}
