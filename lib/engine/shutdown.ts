import type { Clock } from '../core/clock.js';
import type { Acquirer } from './acquire/acquirer.js';
import type { PendingCalls } from './acquire/pending-calls.js';
import type { DeadlockDetector } from './deadlock/detector.js';
import type { LockEvents } from './events.js';
import type { StoreSession } from './transport/store-session.js';

const CHECK_INTERVAL = 5;

interface Stoppable {
  stop(): Promise<void>;
}

/** Takes in work by itself, as a queue's worker does, and must stop before locks are refused. */
export interface Consumer {
  stop(): void;
  /** Whether work that it has taken may still ask for a lock. */
  readonly isBusy: boolean;
}

/** Closes an engine without ever freeing a lock under running work. */
export class Shutdown {
  private readonly elections = new Set<Stoppable>();
  private readonly consumers: Consumer[] = [];
  private electionsStopped = false;
  private consumersDeadline: number | undefined;
  private drained: Promise<void> | undefined;
  private closed: Promise<void> | undefined;

  constructor(
    private readonly acquirers: readonly Acquirer[],
    private readonly pending: PendingCalls,
    private readonly deadlocks: DeadlockDetector,
    private readonly events: LockEvents,
    private readonly clock: Clock,
    private readonly timeout: number,
  ) {}

  /** Whether no call waits for a lock or holds one. */
  get isIdle(): boolean {
    return this.pending.isEmpty && this.acquirers.every(({ holders }) => holders.size === 0);
  }

  addConsumer(consumer: Consumer): void {
    this.consumers.push(consumer);
  }

  /** Returns whether elections may still start. */
  addElection(election: Stoppable): boolean {
    this.elections.add(election);
    return !this.electionsStopped;
  }

  removeElection(election: Stoppable): void {
    this.elections.delete(election);
  }

  stopElections(): void {
    this.electionsStopped = true;
    for (const election of this.elections) void election.stop();
  }

  /** Gives a promise if work that the consumers have taken is still to end. Locks go on. */
  stopConsumers(): Promise<void> | undefined {
    for (const consumer of this.consumers) consumer.stop();
    const haveStopped = () => !this.consumers.some(({ isBusy }) => isBusy);
    if (haveStopped()) return undefined;
    // One timeout of their own, or a slow job would leave no time for the last holders.
    const deadline = (this.consumersDeadline ??= this.clock.now() + this.timeout);
    return this.until(haveStopped, deadline - this.clock.now());
  }

  drain(): Promise<void> {
    return (this.drained ??= this.waitForHolders());
  }

  close(): Promise<void> {
    return (this.closed ??= this.drain().then(async () => {
      this.deadlocks.stop();
      await Promise.all(this.acquirers.map((acquirer) => this.disconnect(acquirer)));
    }));
  }

  private async waitForHolders(): Promise<void> {
    const { acquirers, pending } = this;
    this.stopElections();
    const stopping = this.stopConsumers();
    if (stopping) await stopping;

    pending.refuseNewCalls();
    for (const { cohorts } of acquirers) cohorts.close();
    await this.until(() => this.isIdle, this.timeout);

    pending.failAll();
    const overdue = acquirers.flatMap(({ holders }) => holders.all());
    for (const { hold } of overdue) hold.abandon();
    if (overdue.length > 0) {
      const message = `${overdue.length} lock(s) were still held after shutdownTimeout; their signals were aborted`;
      this.events.emit('warning', message);
    }
    await Promise.all(acquirers.map(({ session }) => this.releasesAnswered(session)));
  }

  private async disconnect({ session, holders }: Acquirer): Promise<void> {
    if (holders.size === 0 || !session.store.capabilities.sessionBound) return session.close();
    // Closing the session would free the locks of work that still runs.
    holders.onEmpty = () => void this.releasesAnswered(session).then(() => session.close());
  }

  private async releasesAnswered(session: StoreSession): Promise<void> {
    // Calls that have just been failed give their keys back a moment later.
    await this.clock.sleep(0);
    await this.until(() => !session.isReleasing, session.timeout);
  }

  /** It counts its own sleeps, since a test's fake timers may have stopped the clock. */
  private async until(condition: () => boolean, timeout: number): Promise<void> {
    const { clock } = this;
    const start = clock.now();
    for (let slept = 0; !condition(); slept += CHECK_INTERVAL) {
      if (Math.max(slept, clock.now() - start) >= timeout) return;
      await clock.sleep(CHECK_INTERVAL);
    }
  }
}
