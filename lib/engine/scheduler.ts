import type { Clock, Timer } from '../core/clock.js';
import { detach } from './detach.js';

/** Something that happens at a time on the engine's clock. Only the scheduler writes its fields. */
export interface Task {
  dueAt: number;
  /** Its place in the scheduler's heap, or `UNSCHEDULED`. */
  heapIndex: number;
  onDue(firedAt: number): void;
}

export const UNSCHEDULED = -1;

/**
 * Timers stand still while a machine is suspended, so one sleep lasts a second, or this share of a
 * longer wait. Always waking each second would make a test's fake timers crawl through a long jump.
 */
const SLEEP = { least: 1000, share: 1 / 30 };

export function task(onDue: Task['onDue']): Task {
  return { dueAt: 0, heapIndex: UNSCHEDULED, onDue };
}

/** One timer for all renewals and deadlines. Most tasks are cancelled before it has to move. */
export class Scheduler {
  private readonly heap: Task[] = [];
  private timer: Timer | undefined;
  private timerDueAt = Infinity;

  constructor(readonly clock: Clock) {}

  /** Schedules the task, or moves it. One due at `Infinity` only keeps the process alive. */
  set(task: Task, dueAt: number): void {
    task.dueAt = dueAt;
    if (task.heapIndex === UNSCHEDULED) {
      task.heapIndex = this.heap.push(task) - 1;
      if (task.heapIndex === 0) this.timer?.keepAlive(true);
    }
    this.restoreOrder(task);
    if (dueAt < this.timerDueAt || !this.timer || this.timer.orphaned) this.arm();
  }

  /** Returns whether the task was scheduled. */
  cancel(task: Task): boolean {
    if (task.heapIndex === UNSCHEDULED) return false;
    const last = this.heap.pop()!;
    if (last !== task) {
      last.heapIndex = task.heapIndex;
      this.restoreOrder(last);
    }
    task.heapIndex = UNSCHEDULED;
    if (this.heap.length === 0) this.timer?.keepAlive(false);
    return true;
  }

  /** With no task left, the timer is normally kept for the next one. */
  clearIdleTimer(): void {
    if (this.heap.length === 0) this.arm();
  }

  private arm(): void {
    this.timer?.cancel();
    this.timer = undefined;
    if (this.heap.length === 0) return;

    const { clock } = this;
    const now = clock.now();
    const { dueAt } = this.heap[0]!;
    this.timerDueAt = Math.min(dueAt, now + Math.max(SLEEP.least, (dueAt - now) * SLEEP.share));
    this.timer = detach(() => clock.setTimer(this.runDueTasks, this.timerDueAt - now));
    this.timer.keepAlive(true);
  }

  private readonly runDueTasks = (firedAt: number): void => {
    for (let next = this.heap[0]; next && next.dueAt <= firedAt; next = this.heap[0]) {
      this.cancel(next);
      next.onDue(firedAt);
    }
    this.arm();
  };

  private restoreOrder(task: Task): void {
    const { heap } = this;
    let index = task.heapIndex;
    while (index > 0) {
      const parent = (index - 1) >> 1;
      if (heap[parent]!.dueAt <= task.dueAt) break;
      this.place(heap[parent]!, index);
      index = parent;
    }
    for (let child = index * 2 + 1; child < heap.length; child = index * 2 + 1) {
      if (child + 1 < heap.length && heap[child + 1]!.dueAt < heap[child]!.dueAt) child++;
      if (heap[child]!.dueAt >= task.dueAt) break;
      this.place(heap[child]!, index);
      index = child;
    }
    this.place(task, index);
  }

  private place(task: Task, index: number): void {
    this.heap[index] = task;
    task.heapIndex = index;
  }
}
