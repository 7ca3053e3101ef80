import { DEADLINE_CHECKS, stallBetween } from '../../core/deadline.js';
import { task } from '../scheduler.js';
import type { Scheduler } from '../scheduler.js';

/** Only `RequestDeadlines` writes its fields. */
export interface RequestDeadline {
  readonly sentAt: number;
  dueAt: number;
  earlier: RequestDeadline | undefined;
  later: RequestDeadline | undefined;
  onMissed(): void;
}

/**
 * The deadlines of all requests to one store. They have one length, so they fall due in order and
 * a linked list does the work of a heap. As in `startDeadline`, our own stalls do not count.
 */
export class RequestDeadlines {
  private first: RequestDeadline | undefined;
  private last: RequestDeadline | undefined;
  private readonly check = task((firedAt) => this.expire(firedAt));

  constructor(
    private readonly scheduler: Scheduler,
    private readonly timeout: number,
  ) {}

  start(deadline: RequestDeadline): void {
    deadline.dueAt = deadline.sentAt + this.timeout;
    deadline.earlier = this.last;
    if (this.last) this.last.later = deadline;
    else this.scheduleCheck((this.first = deadline), deadline.sentAt);
    this.last = deadline;
  }

  /** Returns whether it was in time. */
  meet(deadline: RequestDeadline): boolean {
    const { earlier, later } = deadline;
    if (earlier) earlier.later = later;
    else if (this.first === deadline) this.first = later;
    else return false;
    if (later) later.earlier = earlier;
    else this.last = earlier;
    // A link from an object in the old generation would keep all later ones from being collected.
    deadline.earlier = deadline.later = undefined;
    if (!this.first) this.scheduler.cancel(this.check);
    return true;
  }

  /** Gives up on the requests that are due by `time`. */
  missUpTo(time: number): void {
    for (let next = this.first; next && next.dueAt <= time; next = this.first) {
      this.meet(next);
      next.onMissed();
    }
  }

  private expire(firedAt: number): void {
    const { dueAt } = this.check;
    this.missUpTo(dueAt);
    if (stallBetween(dueAt, firedAt) > 0) {
      for (let next = this.first; next && next.sentAt < firedAt; next = next.later) {
        next.dueAt += firedAt - Math.max(dueAt, next.sentAt);
      }
    }
    if (this.first) this.scheduleCheck(this.first, firedAt);
  }

  private scheduleCheck(first: RequestDeadline, now: number): void {
    this.scheduler.set(this.check, Math.min(first.dueAt, now + this.timeout / DEADLINE_CHECKS));
  }
}
