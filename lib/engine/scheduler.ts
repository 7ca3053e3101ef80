import { detach } from './context.js';

/** Something that happens at a time on the `performance.now()` clock. */
export interface Alarm {
  dueAt: number;
  /** Its place in the scheduler's heap, or `UNSET`. */
  slot: number;
  ring(): void;
}

export const UNSET = -1;

export function alarm(ring: () => void): Alarm {
  return { dueAt: 0, slot: UNSET, ring };
}

const LONGEST_SLEEP = 2 ** 31 - 1;

/** One timer for all renewals and deadlines. Most alarms are cancelled before it has to move. */
export class Scheduler {
  private readonly heap: Alarm[] = [];
  private timer: NodeJS.Timeout | undefined;
  private timerDueAt = Infinity;
  private timerSource: typeof setTimeout | undefined;

  /** Sets the alarm, or moves it. One set for `Infinity` keeps the process alive and never rings. */
  set(alarm: Alarm, dueAt: number): void {
    alarm.dueAt = dueAt;
    if (alarm.slot === UNSET) {
      alarm.slot = this.heap.push(alarm) - 1;
      if (alarm.slot === 0) this.timer?.ref();
    }
    this.restoreOrder(alarm);
    // A test that swaps real timers for fake ones, or back, leaves the old timer dead.
    if (dueAt < this.timerDueAt || this.timerSource !== setTimeout) this.arm();
  }

  /** Returns whether the alarm had yet to ring. */
  cancel(alarm: Alarm): boolean {
    if (alarm.slot === UNSET) return false;
    const last = this.heap.pop()!;
    if (last !== alarm) {
      last.slot = alarm.slot;
      this.restoreOrder(last);
    }
    alarm.slot = UNSET;
    if (this.heap.length === 0) this.timer?.unref();
    return true;
  }

  private arm(): void {
    clearTimeout(this.timer);
    this.timerSource = this.timer = undefined;
    this.timerDueAt = this.heap[0]?.dueAt ?? Infinity;
    if (this.heap.length === 0) return;

    const delay = Math.ceil(this.timerDueAt - performance.now());
    this.timerSource = setTimeout;
    this.timer = detach(() =>
      // After a stall, replies that arrived in time are read before their deadlines ring.
      setTimeout(
        () => setImmediate(this.ringDue, performance.now()),
        Math.min(Math.max(delay, 1), LONGEST_SLEEP),
      ),
    );
  }

  private readonly ringDue = (now: number): void => {
    for (let next = this.heap[0]; next && next.dueAt <= now; next = this.heap[0]) {
      this.cancel(next);
      next.ring();
    }
    this.arm();
  };

  private restoreOrder(alarm: Alarm): void {
    const { heap } = this;
    let { slot } = alarm;
    while (slot > 0) {
      const parent = (slot - 1) >> 1;
      if (heap[parent]!.dueAt <= alarm.dueAt) break;
      this.place(heap[parent]!, slot);
      slot = parent;
    }
    for (let child = slot * 2 + 1; child < heap.length; child = slot * 2 + 1) {
      if (child + 1 < heap.length && heap[child + 1]!.dueAt < heap[child]!.dueAt) child++;
      if (heap[child]!.dueAt >= alarm.dueAt) break;
      this.place(heap[child]!, slot);
      slot = child;
    }
    this.place(alarm, slot);
  }

  private place(alarm: Alarm, slot: number): void {
    this.heap[slot] = alarm;
    alarm.slot = slot;
  }
}
