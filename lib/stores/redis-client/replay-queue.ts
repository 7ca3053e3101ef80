import { systemClock } from '../../core/clock.js';
import { withDeadline } from '../../core/deadline.js';
import { isDemoted, isLasting, isReply, isScriptMissing } from './errors.js';
import { redacted, SetupError, wasTurnedAway } from './errors.js';
import type { Primary, ServerIncarnation } from './primary.js';
import type { Ticker } from './connection/ticker.js';
import type { Topology } from './topology/topology.js';

/** Where commands go for as long as nothing fails. */
export interface Route {
  readonly primary: Primary;
  readonly incarnation: ServerIncarnation;
  /** Grows whenever a socket is left with unanswered commands, so that the server can refuse them. */
  readonly epoch: number;
}

export interface Job<Result> {
  /** From `RedisClient.deadline`. After it the job is not sent again. */
  readonly deadline: number;
  /** Must be idempotent, and must write its commands before it first awaits. */
  run(route: Route): Promise<Result>;
  /** The server turned one `run` away without executing it. */
  turnedAway?(): void;
  /**
   * Called when another server has taken over, if the job was done but its writes may not have
   * reached the replicas. A job with releases sends them again.
   */
  afterFailover?(): void;
}

interface Entry {
  readonly job: Job<unknown>;
  readonly resolve: (result: never) => void;
  readonly reject: (error: Error) => void;
  outcome?: { result: unknown } | { error: unknown };
}

const RETRY_INTERVAL = 20;

/** Bounds the jobs that are kept for a failover while no replica acknowledges. */
const MOST_UNREPLICATED = 2048;

/** Sentinel takes a little over a second to announce a planned failover. */
const LONGEST_DRAIN = 2000;

const ignore = () => undefined;

/**
 * Carries the jobs for one shard to its primary, in order. After a fault, all that have not settled
 * are sent again from the oldest, so an acquire is never replayed after its release.
 */
export class ReplayQueue {
  private entries: Entry[] = [];
  /** Settled jobs with an `afterFailover`, oldest first, and the server that ran them. */
  private readonly unreplicated: { job: Job<unknown>; settledAt: number }[] = [];
  private serverId?: string;
  private route?: Route;
  private epoch = 0;
  /** The connection that has been sent commands which it may not have run yet. */
  private inFlightOn?: ServerIncarnation;
  private fault?: unknown;
  private timer?: NodeJS.Timeout;
  private closed = false;

  /** @param onRoute Called before the first job on each route. */
  constructor(
    readonly shardKey: string,
    private readonly topology: Topology,
    private readonly ticker: Ticker,
    private readonly onRoute: (incarnation: ServerIncarnation) => void,
  ) {}

  send<Result>(job: Job<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const entry = { job, resolve, reject };
      this.entries.push(entry);
      this.ticker.markBusy();
      if (this.route) this.transmit(entry, this.route);
      else this.wait();
    });
  }

  /** Follows the topology. */
  review(): void {
    const primary = this.topology.primaryFor(this.shardKey);
    const incarnation = this.closed ? undefined : primary?.incarnation;
    if (incarnation && incarnation === this.route?.incarnation) return;
    if (this.inFlightOn && this.inFlightOn !== incarnation) {
      this.epoch++;
      this.inFlightOn = undefined;
    }
    this.route = undefined;
    if (!primary || !incarnation) return this.wait();

    const route = (this.route = { primary, incarnation, epoch: this.epoch });
    this.onRoute(incarnation);
    for (const entry of this.entries) this.transmit(entry, route);
    if (incarnation.id === this.serverId) return;
    this.serverId = incarnation.id;
    for (const { job } of this.unreplicated.splice(0)) job.afterFailover!();
  }

  /** Resolves when the releases so far would outlast a failover, or when that has taken too long. */
  async drain(): Promise<void> {
    const replicatedUntil = this.route?.primary.replicas.replicatedUntil ?? Infinity;
    if (!this.unreplicated.some(({ settledAt }) => settledAt >= replicatedUntil)) return;
    const deadline = Math.min(this.ticker.deadline(), this.ticker.now() + LONGEST_DRAIN);
    // On a new primary the releases are sent again just after this job, so it takes two trips.
    const run = async ({ primary: { connection, replicas } }: Route) => {
      await Promise.all([connection.client.time(), replicas.acknowledge(deadline)]);
      await connection.client.time();
    };
    await withDeadline(this.send({ deadline, run }), LONGEST_DRAIN, ignore).catch(ignore);
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    this.review();
  }

  private transmit(entry: Entry, route: Route): void {
    entry.outcome = undefined;
    this.inFlightOn = route.incarnation;
    entry.job.run(route).then(
      (result) => route === this.route && this.settle(entry, { result }),
      (error: unknown) => this.recover(entry, route, error),
    );
  }

  private recover(entry: Entry, route: Route, error: unknown): void {
    const { connection } = route.primary;
    connection.note(error);
    if (wasTurnedAway(error)) entry.job.turnedAway?.();
    if (route !== this.route) return;
    if (error instanceof SetupError) return this.settle(entry, { error });
    if (!isReply(error) || isDemoted(error)) return connection.drop(error);
    if (!wasTurnedAway(error)) return this.settle(entry, { error });
    this.fault = error;
    this.route = undefined;
    if (isScriptMissing(error)) return this.review();
    this.topology.markStale(this.shardKey, error);
    this.wait();
  }

  /** Jobs settle in order, so that one that is sent again is followed by all that came after it. */
  private settle(entry: Entry, outcome: Entry['outcome']): void {
    entry.outcome = outcome;
    if (entry.job.afterFailover) this.keepForFailover(entry.job);
    for (let first; (first = this.entries[0])?.outcome; this.entries.shift()) {
      if ('result' in first.outcome) first.resolve(first.outcome.result as never);
      else first.reject(redacted(first.outcome.error));
    }
    if (this.entries.length === 0) this.inFlightOn = undefined;
  }

  private keepForFailover(job: Job<unknown>): void {
    const { mayExist, replicatedUntil } = this.route!.primary.replicas;
    if (!mayExist) return;
    const jobs = this.unreplicated;
    jobs.push({ job, settledAt: systemClock.now() });
    while (jobs.length > MOST_UNREPLICATED || jobs[0]!.settledAt < replicatedUntil) jobs.shift();
  }

  /** With no route: fails the jobs that have no hope, and has the others tried again soon. */
  private wait(): void {
    const primary = this.topology.primaryFor(this.shardKey);
    const fault = this.closed
      ? new Error('The Redis store is closed')
      : (primary?.connection.fault ??
        this.topology.fault ??
        this.fault ??
        new Error(primary?.connection.pendingStep ?? 'Still connecting'));
    const now = this.closed || isLasting(fault) ? Infinity : this.ticker.now();
    for (const { job, reject } of this.entries) if (job.deadline <= now) reject(redacted(fault));
    this.entries = this.entries.filter(({ job }) => job.deadline > now);
    if (this.entries.length === 0 && !primary?.incarnation) return;
    if (this.closed) return;
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.review();
    }, RETRY_INTERVAL);
  }
}
