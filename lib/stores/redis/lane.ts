import { isDemoted, isLasting, isReply, isScriptMissing } from './faults.js';
import { redacted, wasTurnedAway } from './faults.js';
import type { Primary, Visit } from './primary.js';
import type { Topology } from './topology.js';

/** Where commands go for as long as nothing fails. */
export interface Route {
  readonly primary: Primary;
  readonly visit: Visit;
  /** Grows whenever a socket is left with unanswered commands, so that the server can refuse them. */
  readonly epoch: number;
}

export interface Job<Result> {
  /** After this `performance.now()` it is not sent again. */
  readonly deadline: number;
  /** Must be idempotent, and must write its commands before it first awaits. */
  run(route: Route): Promise<Result>;
  /** The server turned one `run` away without executing it. */
  turnedAway?(): void;
}

interface Entry {
  readonly job: Job<unknown>;
  readonly resolve: (result: never) => void;
  readonly reject: (error: Error) => void;
  outcome?: { result: unknown } | { error: unknown };
}

const RETRY_INTERVAL = 20;

/**
 * Carries the jobs for one base to its primary, in order. After a fault, all that have not settled
 * are sent again from the oldest, so an acquire is never replayed after its release.
 */
export class Lane {
  private entries: Entry[] = [];
  private route?: Route;
  private epoch = 0;
  /** The connection that has been sent commands which it may not have run yet. */
  private owing?: Visit;
  private fault?: unknown;
  private timer?: NodeJS.Timeout;
  private closed = false;

  /** @param arrived Called before the first job on each route. */
  constructor(
    readonly base: string,
    private readonly topology: Topology,
    private readonly arrived: (visit: Visit) => void,
  ) {}

  send<Result>(job: Job<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const entry = { job, resolve, reject };
      this.entries.push(entry);
      if (this.route) this.transmit(entry, this.route);
      else this.wait();
    });
  }

  /** Follows the topology. */
  review(): void {
    const primary = this.topology.primaryFor(this.base);
    const visit = this.closed ? undefined : primary?.visit;
    if (visit && visit === this.route?.visit) return;
    if (this.owing && this.owing !== visit) {
      this.epoch++;
      this.owing = undefined;
    }
    this.route = undefined;
    if (!primary || !visit) return this.wait();

    const route = (this.route = { primary, visit, epoch: this.epoch });
    this.arrived(visit);
    for (const entry of this.entries) this.transmit(entry, route);
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    this.review();
  }

  private transmit(entry: Entry, route: Route): void {
    entry.outcome = undefined;
    this.owing = route.visit;
    entry.job.run(route).then(
      (result) => route === this.route && this.settle(entry, { result }),
      (error: unknown) => this.recover(entry, route, error),
    );
  }

  private recover(entry: Entry, route: Route, error: unknown): void {
    const { link } = route.primary;
    link.note(error);
    if (wasTurnedAway(error)) entry.job.turnedAway?.();
    if (route !== this.route) return;
    if (!isReply(error) || isDemoted(error)) return link.drop(error);
    if (!wasTurnedAway(error)) return this.settle(entry, { error });
    this.fault = error;
    this.route = undefined;
    if (isScriptMissing(error)) return this.review();
    this.topology.doubt();
    this.wait();
  }

  /** Jobs settle in order, so that one that is sent again is followed by all that came after it. */
  private settle(entry: Entry, outcome: Entry['outcome']): void {
    entry.outcome = outcome;
    for (let first; (first = this.entries[0])?.outcome; this.entries.shift()) {
      if ('result' in first.outcome) first.resolve(first.outcome.result as never);
      else first.reject(redacted(first.outcome.error));
    }
    if (this.entries.length === 0) this.owing = undefined;
  }

  /** With no route: fails the jobs that have no hope, and has the others tried again soon. */
  private wait(): void {
    const primary = this.topology.primaryFor(this.base);
    const fault = this.closed
      ? new Error('The Redis store is closed')
      : (primary?.link.fault ?? this.topology.fault ?? this.fault ?? new Error('Still connecting'));
    const now = this.closed || isLasting(fault) ? Infinity : performance.now();
    for (const { job, reject } of this.entries) if (job.deadline <= now) reject(redacted(fault));
    this.entries = this.entries.filter(({ job }) => job.deadline > now);
    if (this.entries.length === 0 && !primary?.visit) return;
    if (this.closed) return;
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.review();
    }, RETRY_INTERVAL);
  }
}

/** A little before the engine gives up, so that its error can name the cause. */
export const deadlineFor = (timeout: number): number => performance.now() + 0.9 * timeout;
