import { detach } from '../../engine/detach.js';
import { withMembers } from './discovery.js';
import type { Intake } from './intake.js';
import { advised, around } from './patch.js';
import type { AnyFunction } from './patch.js';

/** A `DateTime` of Luxon. */
export interface ZonedTime {
  toMillis(): number;
  minus(milliseconds: number): ZonedTime;
}

/** The `CronJob` of the cron package. */
export interface CronJob {
  readonly cronTime: {
    /** Whether `source` is one date, and not an expression. */
    readonly realDate: boolean;
    readonly source: unknown;
    getNextDateFrom(start: ZonedTime): ZonedTime;
  };
  nextDate(): ZonedTime;
  /** When its timer last fired. */
  lastDate(): Date | null;
  /** Calls the callbacks, and by default does not wait for them. */
  fireOnTick: AnyFunction;
  _callbacks?: AnyFunction[];
}

/** Node reads these from a timer each time that it fires. */
interface Timer {
  _onTimeout?: AnyFunction | null;
}

/** The `SchedulerRegistry` of @nestjs/schedule. */
interface Registry {
  getCronJobs(): Map<string, CronJob>;
  addCronJob: (name: string, job: CronJob) => void;
  addInterval: (name: string, timer: Timer) => void;
  addTimeout: (name: string, timer: Timer) => void;
}

/** The `SchedulerOrchestrator` of @nestjs/schedule, which makes the jobs of `@Cron`. */
interface Orchestrator {
  mountCron: AnyFunction;
  addCron: AnyFunction;
  readonly cronJobs: Record<
    string,
    { options: { disabled?: boolean; initialDelay?: number }; ref?: { start(): void } }
  >;
}

/** Calls `run` if this process is to run the tick. */
export type TickGate = (run: () => unknown) => unknown;

/** The gates of those jobs that have one, by their name in the registry. */
export interface TickGates {
  forCron(name: string, job: CronJob): TickGate | undefined;
  forInterval(name: string): TickGate | undefined;
}

/** Makes each tick a new owner, even when a holder has started the job, and lets it finish at shutdown. */
export function isolateScheduledJobs(
  instances: readonly object[],
  gates: TickGates,
  intake: Intake,
): void {
  const track = (run: () => unknown) => intake.track(run());
  const through = (gate: TickGate | undefined) => (run: () => unknown) =>
    detach(gate ? () => gate(run) : run);
  const watched = new WeakSet<CronJob>();
  const watchCron = (name: string, job: CronJob) => {
    // A job may be added again, and a second gate would find each tick taken by the first.
    if (watched.has(job)) return;
    watched.add(job);
    job._callbacks &&= job._callbacks.map((callback) => advised(callback, track));
    around(job, 'fireOnTick', through(gates.forCron(name, job)));
  };
  const watchTimer = (timer: Timer, gate?: TickGate) => {
    around(timer, '_onTimeout', track);
    around(timer, '_onTimeout', through(gate));
  };

  withMembers<Orchestrator>(instances, 'mountCron', 'addCron').forEach(startAfterRegistration);
  for (const registry of withMembers<Registry>(instances, 'addCronJob', 'addInterval')) {
    registry.getCronJobs().forEach((job, name) => watchCron(name, job));
    around(registry, 'addCronJob', (proceed, [name, job]) => {
      proceed();
      watchCron(name, job);
    });
    around(registry, 'addInterval', (proceed, [name, timer]) => {
      proceed();
      watchTimer(timer, gates.forInterval(name));
    });
    around(registry, 'addTimeout', (proceed, [, timer]) => {
      proceed();
      watchTimer(timer);
    });
  }
}

/** Nest starts a job before it registers it, and one that is due at that moment fires at once. */
function startAfterRegistration(orchestrator: Orchestrator): void {
  around(orchestrator, 'mountCron', (proceed) => {
    const jobs = Object.values(orchestrator.cronJobs).filter(
      ({ options }) => !options.disabled && !options.initialDelay,
    );
    for (const job of jobs) job.options = { ...job.options, disabled: true };
    proceed();
    for (const job of jobs) {
      job.options.disabled = false;
      job.ref?.start();
    }
  });
}
