import { LockUsageError } from '../../core/errors.js';
import type { LockKey } from '../../core/keys.js';
import { BUILT_IN_SETTINGS, resolveSettings } from '../../engine/options.js';
import type { LockOptions } from '../../engine/options.js';
import { invalid } from '../../core/validation.js';
import { compileTemplate } from './key-template.js';
import type { TemplateSite } from './key-template.js';
import { parametersOf } from './parameters.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

type FromCall<T> = (args: unknown[], instance: unknown) => T;

/** One use of `@DistributedLock`, checked and compiled when its class is defined. */
export interface LockedMethod {
  /** `Class.method`. */
  readonly name: string;
  readonly options: LockOptions;
  readonly keyOf: FromCall<LockKey>;
  readonly shardOf: FromCall<unknown> | undefined;
}

export function describeLockedMethod(
  name: string,
  original: Method,
  options: LockOptions & { key?: unknown },
): LockedMethod {
  return naming(name, () => {
    resolveSettings('@DistributedLock', options, BUILT_IN_SETTINGS);
    const { key, shardBy } = options;
    const site = { name, parameters: () => parametersOf(original) };
    const keyOf = compileKey(key, site);
    const label = typeof key === 'function' ? name : [key].flat().join(',');
    return {
      name,
      options: { ...options, name: options.name ?? label },
      keyOf,
      shardOf: shardBy === undefined ? shardBy : compileShardBy(shardBy, site),
    };
  });
}

/** Adds the method's name to a usage error, since a start-up stack trace does not show it. */
export function naming<T>(name: string, check: () => T): T {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof LockUsageError)) throw error;
    throw new LockUsageError(`@DistributedLock on ${name}: ${error.message}`, error.key);
  }
}

function compileKey(key: unknown, site: TemplateSite): FromCall<LockKey> {
  if (typeof key === 'function') return (args, instance) => key.apply(instance, args) as LockKey;
  if (isTemplate(key)) return compileTemplate(key, site);
  if (!Array.isArray(key) || key.length === 0 || !key.every(isTemplate)) {
    throw invalid('key', 'a template, an array of templates or a function', key);
  }
  const renders = key.map((template) => compileTemplate(template, site));
  return (args) => renders.map((render) => render(args));
}

function compileShardBy(shardBy: unknown, site: TemplateSite): FromCall<unknown> {
  if (typeof shardBy === 'function') {
    return (args, instance): unknown => shardBy.apply(instance, args);
  }
  // Text without a placeholder would put every call on one shard.
  if (isTemplate(shardBy) && /[{<]/.test(shardBy)) return compileTemplate(shardBy, site);
  throw invalid('shardBy', "a template such as '{userId}', or a function", shardBy);
}

function isTemplate(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}
