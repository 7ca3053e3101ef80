import { POLL_INTERVAL } from '../contract/store.js';
import { UNSET } from './scheduler.js';
import type { Alarm, Scheduler } from './scheduler.js';
import type { Waiter } from './waiter.js';

interface Line extends Alarm {
  readonly waiters: Set<Waiter>;
}

/**
 * This process's waiters, by key. Only the oldest on each key polls, so a long queue costs the
 * store no more than a short one. The poll proves them all alive, and makes up for lost messages.
 */
export class Lines {
  private readonly lines = new Map<string, Line>();

  constructor(private readonly scheduler: Scheduler) {}

  has(key: string): boolean {
    return this.lines.has(key);
  }

  waitersOf(key: string): Waiter[] {
    return [...(this.lines.get(key)?.waiters ?? [])];
  }

  oldest(key: string): Waiter | undefined {
    return this.lines.get(key)?.waiters.values().next().value;
  }

  /** Adds the waiter unless it is in line, and has the line poll within `retryIn`. */
  join(waiter: Waiter, retryIn = POLL_INTERVAL): void {
    const { key } = waiter.claim;
    let line = this.lines.get(key);
    if (!line) {
      line = { waiters: new Set(), dueAt: Infinity, slot: UNSET, ring: () => this.poll(key) };
      this.lines.set(key, line);
    }
    line.waiters.add(waiter);
    const dueAt = performance.now() + Math.min(Math.max(retryIn, 1), POLL_INTERVAL);
    if (dueAt < line.dueAt) this.scheduler.set(line, dueAt);
  }

  leave(waiter: Waiter): void {
    const { key } = waiter.claim;
    const line = this.lines.get(key);
    if (!line?.waiters.delete(waiter) || line.waiters.size > 0) return;
    this.lines.delete(key);
    this.scheduler.cancel(line);
  }

  poll(key: string): void {
    const line = this.lines.get(key);
    if (!line) return;
    this.scheduler.set(line, performance.now() + POLL_INTERVAL);
    this.oldest(key)?.recheck();
  }
}
