import { alarm } from './scheduler.js';
import type { Scheduler } from './scheduler.js';

export interface Deadline {
  readonly dueAt: number;
  /** Its neighbours in the queue. */
  earlier: Deadline | undefined;
  later: Deadline | undefined;
  miss(): void;
}

/** Deadlines of one length. They fall due in the order given, so a queue does the work of a heap. */
export class Deadlines {
  private first: Deadline | undefined;
  private last: Deadline | undefined;
  private readonly alarm = alarm(() => this.expire());

  constructor(private readonly scheduler: Scheduler) {}

  start(deadline: Deadline): void {
    deadline.earlier = this.last;
    if (this.last) this.last.later = deadline;
    else this.scheduler.set(this.alarm, (this.first = deadline).dueAt);
    this.last = deadline;
  }

  /** Returns whether it was in time. */
  meet(deadline: Deadline): boolean {
    const { earlier, later } = deadline;
    if (earlier) earlier.later = later;
    else if (this.first === deadline) this.first = later;
    else return false;
    if (later) later.earlier = earlier;
    else this.last = earlier;
    // Or one that has grown old would keep all later ones from being collected young.
    deadline.earlier = deadline.later = undefined;
    if (!this.first) this.scheduler.cancel(this.alarm);
    return true;
  }

  private expire(): void {
    const due = this.alarm.dueAt;
    for (let next = this.first; next && next.dueAt <= due; next = this.first) {
      this.meet(next);
      next.miss();
    }
    if (this.first) this.scheduler.set(this.alarm, this.first.dueAt);
  }
}
