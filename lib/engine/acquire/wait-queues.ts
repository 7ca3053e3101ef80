import { POLL_INTERVAL } from '../../contract/store.js';
import type { Claim } from '../../contract/store.js';
import type { Call } from '../call.js';
import type { Hold } from '../lease/hold.js';
import { UNSCHEDULED } from '../scheduler.js';
import type { Scheduler, Task } from '../scheduler.js';

export interface QueuedWaiter {
  readonly claim: Claim;
  readonly call: Call;
  /** Asks the store again how the claim stands. */
  recheck(): void;
  /** Gives up its own claim for a turn on the lease of the waiter before it. */
  takeOver(hold: Hold): void;
}

interface WaitQueue extends Task {
  readonly waiters: Set<QueuedWaiter>;
  /** Why the last request on the key failed, until one succeeds. It holds for all the waiters. */
  fault: Error | undefined;
}

/**
 * This process's waiters, by key. Only the oldest on each key polls, so a long queue costs the
 * store no more than a short one. The poll proves them all alive, and makes up for lost messages.
 */
export class WaitQueues {
  private readonly queues = new Map<string, WaitQueue>();

  constructor(private readonly scheduler: Scheduler) {}

  has(key: string): boolean {
    return this.queues.size > 0 && this.queues.has(key);
  }

  oldest(key: string): QueuedWaiter | undefined {
    return this.queues.get(key)?.waiters.values().next().value;
  }

  faultOf(key: string): Error | undefined {
    return this.queues.get(key)?.fault;
  }

  /** Records how the store answered a request on the key. */
  setFault(key: string, fault: Error | undefined): void {
    const queue = this.queues.size > 0 && this.queues.get(key);
    if (queue) queue.fault = fault;
  }

  /** Adds the waiter unless it is there, and has the queue poll within `retryIn`. */
  join(waiter: QueuedWaiter, retryIn = POLL_INTERVAL): void {
    const { key } = waiter.claim;
    const queue = this.queues.get(key) ?? this.create(key);
    queue.waiters.add(waiter);
    const dueAt = this.scheduler.clock.now() + Math.min(Math.max(retryIn, 1), POLL_INTERVAL);
    if (dueAt < queue.dueAt) this.scheduler.set(queue, dueAt);
  }

  leave(waiter: QueuedWaiter): void {
    const { key } = waiter.claim;
    const queue = this.queues.get(key);
    if (!queue?.waiters.delete(waiter) || queue.waiters.size > 0) return;
    this.queues.delete(key);
    this.scheduler.cancel(queue);
  }

  poll(key: string): void {
    const queue = this.queues.get(key);
    if (!queue) return;
    this.scheduler.set(queue, this.scheduler.clock.now() + POLL_INTERVAL);
    this.oldest(key)?.recheck();
  }

  /** A grace period that the oldest waiter is told of holds for all of them. */
  excuseBehind(waiter: QueuedWaiter, now: number, until: number): void {
    for (const { call } of this.behind(waiter)) call.excuse(now, until);
  }

  /** If the store had passed over the oldest waiter, it has dropped those behind it too. */
  rejoinBehind(waiter: QueuedWaiter): void {
    for (const other of this.behind(waiter)) other.recheck();
  }

  /** The other waiters on its key if it is the oldest, and else none. */
  private behind(waiter: QueuedWaiter): QueuedWaiter[] {
    const { key } = waiter.claim;
    return this.oldest(key) === waiter ? [...this.queues.get(key)!.waiters].slice(1) : [];
  }

  private create(key: string): WaitQueue {
    const queue: WaitQueue = {
      waiters: new Set(),
      fault: undefined,
      dueAt: Infinity,
      heapIndex: UNSCHEDULED,
      onDue: () => this.poll(key),
    };
    this.queues.set(key, queue);
    return queue;
  }
}
