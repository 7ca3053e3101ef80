import type { Plan } from '../../engine/call.js';
import { detach } from '../../engine/detach.js';
import { planBackgroundLock } from '../../engine/election.js';
import type { LockEngine } from '../../engine/engine.js';
import type { Intake } from '../integrations/intake.js';
import type { CronJob, TickGate, ZonedTime } from '../integrations/scheduler.js';
import type { Declaration } from './declarations.js';

/** How long the store remembers a cron tick, and so how far apart the replicas' clocks may be. */
const CRON_MEMORY = 10 * 60_000;

/** An interval's mark ends early, so that the next tick usually finds the key free. */
const SHARE_OF_PERIOD = 0.9;

/**
 * Decides which replica runs each tick of one job: the first to mark it in the store. A mark is a
 * lock with `holdAtLeast`, so it outlives the process, and nothing is held between ticks.
 */
export class Ticks {
  private readonly tryOnce: Plan;

  constructor(
    private readonly job: Declaration,
    private readonly engine: LockEngine,
    private readonly intake: Intake,
  ) {
    this.tryOnce = this.plan(0);
  }

  /** A tick is named by the time for which it was scheduled, which is the same on any clock. */
  cronGate(cron: CronJob): TickGate {
    let lastFired = cron.lastDate();
    let hasJustFired = false;
    return (run) => {
      const fired = cron.lastDate();
      // A late timer that finds the next tick due fires that one first, and then its own.
      if (hasJustFired && fired === lastFired) return this.reportOvertaken();
      // Then no timer has fired: the app has called `fireOnTick` itself.
      if (!fired || fired === lastFired) return run();
      lastFired = fired;
      hasJustFired = true;
      void Promise.resolve().then(() => (hasJustFired = false));
      const key = `${this.job.key}:tick:${scheduledTime(cron, fired.getTime())}`;
      // After a slow answer from the store, the ticks of that time would otherwise run in a burst.
      return this.mark(this.tryOnce, key, () =>
        fired === lastFired ? run() : this.reportOvertaken(),
      );
    };
  }

  /** Each replica counts from its own start, so its ticks have no common name: one mark spans a period. */
  intervalGate(period: number): TickGate {
    // If the last mark was granted late, the replica that made it must wait for its end.
    const afterOwnMark = this.plan(period / 2);
    let ranLast = false;
    return async (run) => {
      const plan = ranLast ? afterOwnMark : this.tryOnce;
      ranLast = await this.mark(plan, `${this.job.key}:tick`, run);
    };
  }

  /** Resolves whether this replica has started the run. */
  private async mark(plan: Plan, key: string, run: () => unknown): Promise<boolean> {
    const { engine, intake, job } = this;
    // Leaves the tick to a replica that is not closing.
    if (intake.isStopped) return false;
    let started = false;
    const start = () => {
      started = true;
      detach(run);
    };
    try {
      await intake.track(engine.run(engine.createCall(plan, key), start));
    } catch (error) {
      const message = `${job.name} missed a tick on this replica: ${(error as Error).message}`;
      if (!started) engine.events.emit('warning', message, error);
    }
    return started;
  }

  private reportOvertaken(): void {
    const message = `${this.job.name} dropped a tick: the next was due before it could start`;
    this.engine.events.emit('warning', message);
  }

  private plan(wait: number): Plan {
    const { key, options, schedule } = this.job;
    const period = schedule?.period;
    const holdAtLeast = period === undefined ? CRON_MEMORY : Math.max(period * SHARE_OF_PERIOD, 1);
    const mark = { wait, holdAtLeast, onBusy: 'skip', name: `${key}:tick` } as const;
    return planBackgroundLock(this.engine, options, mark);
  }
}

/** The last time in the job's schedule that is not after `now`. A timer may fire seconds late. */
export function scheduledTime(cron: CronJob, now: number): number {
  const { cronTime } = cron;
  if (cronTime.realDate) return (cronTime.source as ZonedTime).toMillis();
  // The library only looks forwards, and only its own dates carry the job's time zone.
  const next = cron.nextDate();
  const firstAfter = (time: number) =>
    cronTime.getNextDateFrom(next.minus(next.toMillis() - time)).toMillis();

  let lookBack = 1000;
  while (lookBack < now && firstAfter(now - lookBack) > now) lookBack *= 2;
  let due = now - lookBack;
  for (let later = firstAfter(due); later <= now; later = firstAfter(later)) due = later;
  return due;
}
