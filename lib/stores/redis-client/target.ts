import { Redis } from 'ioredis';
import type { Cluster, RedisOptions } from 'ioredis';
import { LockUsageError } from '../../core/errors.js';
import { readUrl } from './url.js';

export type RedisTarget = string | RedisOptions | Redis | Cluster;

/** An ioredis client of one server. */
export type RawClient = Redis;

/** A client that is never used itself: connections are made by duplicating it. */
export type Template = Redis | Cluster;

export const isCluster = (template: Template): template is Cluster => template.isCluster;

const isClient = (target: object): target is Template => 'duplicate' in target;

export function readTarget<Options extends object>(
  target: RedisTarget,
  optionNames: readonly (keyof Options & string)[],
) {
  const { template, urlOptions } = templateOf<Options>(target, optionNames);
  return { template, urlOptions, keyPrefix: String(template.options.keyPrefix ?? '') };
}

function templateOf<Options extends object>(
  target: RedisTarget,
  optionNames: readonly (keyof Options & string)[],
): { template: Template; urlOptions: Partial<Options> } {
  if (typeof target === 'string' && target.trim())
    return readUrl<Options>(target.trim(), optionNames);
  if (typeof target !== 'object' || target === null || Array.isArray(target)) {
    throw new LockUsageError(
      'redisStore needs a URL such as redis://localhost:6379, ioredis options, or an ioredis client',
    );
  }
  if (isClient(target)) {
    if ('isCluster' in (target as object)) return { template: target, urlOptions: {} };
    throw new LockUsageError('redisStore takes clients of ioredis only; pass a URL instead');
  }
  // ioredis would ignore these and connect to localhost, where the locks exclude no one.
  for (const name of ['url', 'socket', 'nodes', 'client', 'prefix', 'replicas', 'restartGrace']) {
    if (!(name in target)) continue;
    throw new LockUsageError(
      `"${name}" is not an ioredis option; call redisStore(url or client, storeOptions)`,
    );
  }
  if (target.sentinels && !(target.sentinels.length > 0 && target.name)) {
    throw new LockUsageError(
      'Sentinel needs at least one of "sentinels", and the master\'s "name"',
    );
  }
  return { template: new Redis({ ...target, lazyConnect: true }), urlOptions: {} };
}
