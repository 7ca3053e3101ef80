import { alarm } from './scheduler.js';
import type { Scheduler } from './scheduler.js';

export interface Deadline<Subject> {
  readonly dueAt: number;
  /** Unset once the deadline is met or missed. */
  subject: Subject | undefined;
  next: Deadline<Subject> | undefined;
}

/** Deadlines of one length. They fall due in the order given, so a queue does the work of a heap. */
export class Deadlines<Subject> {
  private first: Deadline<Subject> | undefined;
  private last: Deadline<Subject> | undefined;
  private readonly alarm = alarm(() => this.expire());

  constructor(
    private readonly scheduler: Scheduler,
    private readonly length: number,
    private readonly onMissed: (subject: Subject) => void,
  ) {}

  start(subject: Subject, now: number): Deadline<Subject> {
    const deadline = { dueAt: now + this.length, subject, next: undefined };
    if (this.last) this.last.next = deadline;
    else this.scheduler.set(this.alarm, (this.first = deadline).dueAt);
    return (this.last = deadline);
  }

  /** Returns whether it was in time. */
  meet(deadline: Deadline<Subject>): boolean {
    if (deadline.subject === undefined) return false;
    deadline.subject = undefined;
    while (this.first && this.first.subject === undefined) {
      const { next } = this.first;
      // Or one that has grown old would keep all later ones from being collected young.
      this.first.next = undefined;
      this.first = next;
    }
    if (!this.first) {
      this.last = undefined;
      this.scheduler.cancel(this.alarm);
    }
    return true;
  }

  private expire(): void {
    const due = this.alarm.dueAt;
    while (this.first && this.first.dueAt <= due) {
      const subject = this.first.subject!;
      this.meet(this.first);
      this.onMissed(subject);
    }
    if (this.first) this.scheduler.set(this.alarm, this.first.dueAt);
  }
}
