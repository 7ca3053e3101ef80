import type { Clock, Timer } from '../../../core/clock.js';

export interface LossWatchDuties {
  /** Whether this connection has anything to put back if the hash is lost. */
  isNeeded(): boolean;
  /** Sends a batch. It must not reject. */
  check(): Promise<void>;
  /** Runs once in each interval in which the watch is needed. */
  tick(): void;
}

const DEFAULT_INTERVAL = 500;
const SHORTEST_INTERVAL = 50;

/**
 * A flush or an eviction closes no connection, and only a batch's reply shows it. So while a
 * connection holds locks, this keeps the gaps between batches well inside the grace period.
 */
export class LossWatch {
  private readonly interval: number;
  private timer?: Timer;
  private sentAt = 0;
  private checking = false;
  private stopped = false;

  constructor(
    grace: number,
    private readonly clock: Clock,
    private readonly duties: LossWatchDuties,
  ) {
    this.interval = grace > 0 ? Math.max(grace / 4, SHORTEST_INTERVAL) : DEFAULT_INTERVAL;
  }

  batchSent(now: number): void {
    this.sentAt = now;
  }

  start(delay = this.interval): void {
    if (this.stopped || (this.timer && !this.timer.orphaned)) return;
    this.timer = this.clock.setTimer(this.fire, delay);
  }

  stop(): void {
    this.stopped = true;
    this.timer?.cancel();
  }

  private readonly fire = (): void => {
    this.timer = undefined;
    if (!this.duties.isNeeded()) return;
    this.duties.tick();
    const dueIn = this.sentAt + this.interval - this.clock.now();
    if (dueIn > 1) return this.start(dueIn);
    this.start();
    if (this.checking) return;
    this.checking = true;
    void this.duties.check().then(() => (this.checking = false));
  };
}
