import { detach } from '../../engine/detach.js';
import { withMembers } from './discovery.js';
import { around } from './patch.js';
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
  fireOnTick: AnyFunction;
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

/** Calls `run` if this process is to run the tick. */
export type TickGate = (run: () => unknown) => unknown;

/** The gates of those jobs that have one, by their name in the registry. */
export interface TickGates {
  forCron(name: string, job: CronJob): TickGate | undefined;
  forInterval(name: string): TickGate | undefined;
}

/** Makes each tick a new owner, even when a holder has started the job. */
export function isolateScheduledJobs(instances: readonly object[], gates: TickGates): void {
  const through = (gate: TickGate | undefined) => (run: () => unknown) =>
    detach(gate ? () => gate(run) : run);
  const watchCron = (name: string, job: CronJob) =>
    around(job, 'fireOnTick', through(gates.forCron(name, job)));

  for (const registry of withMembers<Registry>(instances, 'addCronJob', 'addInterval')) {
    registry.getCronJobs().forEach((job, name) => watchCron(name, job));
    around(registry, 'addCronJob', (proceed, [name, job]) => {
      proceed();
      watchCron(name, job);
    });
    around(registry, 'addInterval', (proceed, [name, timer]) => {
      proceed();
      around(timer, '_onTimeout', through(gates.forInterval(name)));
    });
    around(registry, 'addTimeout', (proceed, [, timer]) => {
      proceed();
      around(timer, '_onTimeout', through(undefined));
    });
  }
}
