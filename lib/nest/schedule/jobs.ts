import type { ModulesContainer } from '@nestjs/core';
import { LockUsageError } from '../../core/errors.js';
import { planBackgroundLock } from '../../engine/election.js';
import type { LockHandle } from '../../engine/ownership/lock-handle.js';
import type { LockService } from '../../lock.service.js';
import { isObject, providersOf } from '../integrations/discovery.js';
import type { Provider } from '../integrations/discovery.js';
import type { Intake } from '../integrations/intake.js';
import type { TickGates } from '../integrations/scheduler.js';
import { declarationsOf, namingJob } from './declarations.js';
import type { Declaration } from './declarations.js';
import { Ticks } from './ticks.js';

export interface Job extends Declaration {
  readonly provider: Provider;
}

/** An app's jobs, as far as its providers are known yet. Throws if two of them have one key. */
export function findJobs(modules: ModulesContainer): Job[] {
  const jobs = new Map<string, Job>();
  for (const provider of providersOf(modules)) {
    for (const declaration of declarationsOf(prototypeOf(provider))) {
      const other = jobs.get(declaration.key);
      if (other) throw sharedKey(other, declaration);
      jobs.set(declaration.key, { ...declaration, provider });
    }
  }
  return [...jobs.values()];
}

function prototypeOf({ metatype, isFactory, instance }: Provider): object | null {
  if (metatype && !isFactory) return metatype.prototype as object;
  return isObject(instance) ? (Object.getPrototypeOf(instance) as object | null) : null;
}

function sharedKey(one: Declaration, other: Declaration): LockUsageError {
  const remedy =
    one === other || one.name === other.name
      ? 'Provide its class once, and let no two providers inherit it'
      : 'Give each its own "key"';
  return new LockUsageError(
    `${one.decorator} on ${one.name} and ${other.decorator} on ${other.name} have the same key, ` +
      `${JSON.stringify(one.key)}, so one would keep the other from running. ${remedy}`,
  );
}

/** The gates of the `@OncePerTick` jobs. */
export function tickGates(jobs: Job[], { engine }: LockService, intake: Intake): TickGates {
  const scheduled = jobs
    .filter(({ decorator }) => decorator === '@OncePerTick')
    .map((job) =>
      namingJob(job, () => {
        if (!job.schedule) throw new LockUsageError('it needs @Cron or @Interval beside it');
        return { ...job.schedule, ticks: new Ticks(job, engine, intake) };
      }),
    );
  const find = (name: string, isCron: boolean) =>
    scheduled.find((job) => job.name === name && (job.period === undefined) === isCron);
  return {
    forCron: (name, cron) => find(name, true)?.ticks.cronGate(cron),
    forInterval(name) {
      const job = find(name, false);
      return job?.ticks.intervalGate(job.period!);
    },
  };
}

/** Checks the `@WhileLeader` methods, and returns a function that starts their elections. */
export function prepareElections(jobs: Job[], locks: LockService): () => void {
  const leaders = jobs.filter(({ decorator }) => decorator === '@WhileLeader');
  for (const job of leaders) {
    namingJob(job, () => {
      if (job.provider.isTransient || !job.provider.isDependencyTreeStatic()) {
        throw new LockUsageError('its provider must be a singleton, and depend only on singletons');
      }
      planBackgroundLock(locks.engine, job.options, {});
    });
  }
  return () => {
    for (const { key, options, property, provider } of leaders) {
      const instance = provider.instance as Record<PropertyKey, (lock: LockHandle) => unknown>;
      locks.elect(key, (lock) => instance[property]!(lock), { ...options, name: key });
    }
  };
}
