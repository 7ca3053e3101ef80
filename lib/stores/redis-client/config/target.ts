import { Redis } from 'ioredis';
import type { Cluster, RedisOptions } from 'ioredis';
import { LockUsageError } from '../../../core/errors.js';
import { readUrl } from './url.js';
import type { StoreSyntax } from './url.js';

export type ServerTarget = string | RedisOptions | Redis;
export type RedisTarget = ServerTarget | Cluster;

/** An ioredis client of one server. */
export type RawClient = Redis;

/** A client that is never used itself: connections are made with its settings. */
export type Template = Redis | Cluster;

export const isCluster = (template: Template): template is Cluster => template.isCluster;

export function readTarget<Options>(target: RedisTarget, syntax: StoreSyntax<Options>) {
  const { template, urlOptions } =
    typeof target === 'string' && target.trim()
      ? readUrl(target, syntax)
      : { template: templateOf(target, syntax), urlOptions: undefined };
  return { template, urlOptions, keyPrefix: String(template.options.keyPrefix ?? '') };
}

function templateOf<Options>(target: RedisTarget, { owner, options }: StoreSyntax<Options>) {
  if (typeof target !== 'object' || target === null || Array.isArray(target)) {
    throw new LockUsageError(
      `${owner} needs a URL such as redis://localhost:6379, ioredis options, or an ioredis client`,
    );
  }
  if ('duplicate' in target) {
    if ('isCluster' in (target as object)) return target;
    throw new LockUsageError(`${owner} takes clients of ioredis only; pass a URL instead`);
  }
  // ioredis would ignore these and connect to localhost, where the locks exclude no one.
  const foreign = ['url', 'socket', 'nodes', 'client', 'credentials', ...options];
  const misplaced = foreign.find((name) => name in target);
  if (misplaced) {
    throw new LockUsageError(
      `"${misplaced}" is not an ioredis option; call ${owner}(url or client, storeOptions)`,
    );
  }
  const unset = (['host', 'path', 'sentinels'] as const).find((name) => name in target);
  if (unset && !target.host && !target.path && !target.sentinels) {
    throw new LockUsageError(`The "${unset}" for ${owner} is empty; is a variable not set?`);
  }
  if (target.sentinels && !(target.sentinels.length > 0 && target.name)) {
    throw new LockUsageError(
      'Sentinel needs at least one of "sentinels", and the master\'s "name"',
    );
  }
  return new Redis({ ...target, lazyConnect: true });
}
