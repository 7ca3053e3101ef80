import { LockUsageError } from '../../core/errors.js';
import { checkKey } from '../../core/keys.js';
import { checkOptionNames } from '../../core/validation.js';
import { planBackgroundLock } from '../../engine/election.js';
import { BUILT_IN_SETTINGS, resolveSettings } from '../../engine/options.js';
import type { LockHandle } from '../../engine/ownership/lock-handle.js';
import { makeBindable } from '../decorator/binding.js';
import { describeLockedMethod } from '../decorator/locked-method.js';
import type { Method } from '../decorator/locked-method.js';
import { wrapMethod } from '../decorator/wrapper.js';
import { declare, namingJob } from './declarations.js';
import type { Declaration, JobOptions } from './declarations.js';
import { readSchedule } from './schedule-metadata.js';

/** Beside `@Cron` or `@Interval`: one replica runs each tick, and runs never overlap. */
export function OncePerTick(options: JobOptions = {}) {
  return (target: object, property: string | symbol, descriptor: PropertyDescriptor): void => {
    const job = describe('@OncePerTick', options, target, property, descriptor);
    // By then `@Cron` has run too, whether it is above or below.
    void Promise.resolve().then(() => (job.schedule = readSchedule(target, property, job.key)));

    // The scheduler decides who runs a tick. This lock keeps runs apart, however they were started.
    const method = descriptor.value as Method;
    const runLock = { wait: 0, onBusy: 'skip', name: job.key } as const;
    descriptor.value = wrapMethod(target, property, method, {
      ...describeLockedMethod(job.name, method, { ...runLock, key: () => job.key }),
      plan: (engine) => namingJob(job, () => planBackgroundLock(engine, job.options, runLock)),
    });
    makeBindable(target);
  };
}

/** Campaigns from start-up to shutdown, and calls the method at the start of each term. */
export function WhileLeader(options: JobOptions = {}) {
  return <Lead extends (lock: LockHandle) => unknown>(
    target: object,
    property: string | symbol,
    descriptor: TypedPropertyDescriptor<Lead>,
  ): void => void describe('@WhileLeader', options, target, property, descriptor);
}

function describe(
  decorator: Declaration['decorator'],
  options: JobOptions,
  target: object,
  property: string | symbol,
  descriptor: PropertyDescriptor | undefined,
): Declaration {
  const isStatic = typeof target === 'function';
  const name = `${isStatic ? target.name : target.constructor.name}.${String(property)}`;
  return namingJob({ decorator, name }, () => {
    if (isStatic || typeof descriptor?.value !== 'function') {
      throw new LockUsageError('it must be an instance method');
    }
    checkOptionNames(decorator, options, ['key', 'ttl', 'store']);
    const { key = name, ...rest } = options;
    resolveSettings('elect', rest, BUILT_IN_SETTINGS);
    return declare(target, { decorator, name, property, key: checkKey(key), options: rest });
  });
}
