import type { FailureReason } from '../engine/events.js';

// What has happened since the metrics were last read. Locks only add to these plain numbers,
// because prom-client's `observe` and `inc` hash their labels on every call.

export class Distribution {
  /** One count for each bound, and one for what lies beyond the last. */
  readonly counts: number[];
  sum = 0;

  constructor(readonly bounds: readonly number[]) {
    this.counts = [...bounds, Infinity].map(() => 0);
  }

  observe(millis: number): void {
    const seconds = millis / 1000;
    let bucket = 0;
    while (bucket < this.bounds.length && seconds > this.bounds[bucket]!) bucket++;
    this.counts[bucket]!++;
    this.sum += seconds;
  }

  get isEmpty(): boolean {
    return this.counts.every((count) => count === 0);
  }

  clear(): void {
    this.counts.fill(0);
    this.sum = 0;
  }
}

/** The figures of one `lock_key`. */
export class LockSeries {
  attempts = 0;
  acquired = 0;
  lost = 0;
  wakeups = 0;
  waiting = 0;
  held = 0;
  readonly failed: Record<FailureReason, number> = {
    timeout: 0,
    error: 0,
    cancelled: 0,
    foreign: 0,
    skipped: 0,
    deadlock: 0,
  };
  readonly grantedWaits: Distribution;
  readonly failedWaits: Distribution;
  readonly holds: Distribution;

  constructor(bounds: readonly number[]) {
    this.grantedWaits = new Distribution(bounds);
    this.failedWaits = new Distribution(bounds);
    this.holds = new Distribution(bounds);
  }
}

export class StoreSeries {
  requests = 0;
  errors = 0;
  degraded = 0;
  /** Apps that share a registry each have a breaker. */
  openCircuits = 0;
}
