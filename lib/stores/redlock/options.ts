import type { Redis } from 'ioredis';
import { LockUsageError } from '../../core/errors.js';
import { checkOptionNames, duration, invalid, wholeNumber } from '../../core/validation.js';
import type { Duration } from '../../core/validation.js';
import { isCluster, readTarget } from '../redis-client/target.js';
import type { StoreContext, StoreOptions } from '../../contract/store.js';

export interface RedlockStoreOptions extends StoreOptions {
  /** How long a server that has just started keeps its votes for earlier holders. Default 2 s. */
  restartGrace?: Duration;
}

export const OPTION_NAMES = ['prefix', 'tokenOffset', 'restartGrace'] as const;

/** One of the servers. Its `prefix` starts with its client's `keyPrefix`. */
export interface Server {
  readonly template: Redis;
  readonly address: string;
  readonly prefix: string;
}

export interface Setup extends StoreContext {
  readonly restartGrace: number;
}

export function readSettings(targets: readonly (string | Redis)[], options: RedlockStoreOptions) {
  checkOptionNames('redlockStore', options, OPTION_NAMES);
  const { prefix = 'lock:', tokenOffset = 0, restartGrace = 2000 } = options;
  if (typeof prefix !== 'string' || !prefix.isWellFormed()) throw invalid('prefix', 'text', prefix);
  // With an even number, redlock never settles a tied vote.
  if (!Array.isArray(targets) || targets.length % 2 === 0) {
    throw new LockUsageError(
      'redlockStore needs an array of an odd number of Redis servers, such as 3 or 5',
    );
  }
  const servers = targets.map((target: string | Redis) => readServer(target, prefix));
  if (new Set(servers.map(({ address }) => address)).size < servers.length) {
    throw new LockUsageError('redlockStore needs independent servers, but one is listed twice');
  }
  return {
    servers,
    tokenOffset: wholeNumber('tokenOffset', tokenOffset, 0),
    restartGrace: duration('restartGrace', restartGrace),
  };
}

function readServer(target: string | Redis, prefix: string): Server {
  if (!target) throw new LockUsageError('Each server of redlockStore must be a URL or a client');
  const { template, keyPrefix, urlOptions } = readTarget<RedlockStoreOptions>(target, OPTION_NAMES);
  if (isCluster(template) || template.options.sentinels) {
    throw new LockUsageError(
      'redlockStore needs single servers; use redisStore for a replicated one',
    );
  }
  const [misplaced] = Object.keys(urlOptions);
  if (misplaced) {
    throw new LockUsageError(`"${misplaced}" is not an option of one server of redlockStore`);
  }
  const { path, host, port } = template.options;
  return { template, address: path ?? `${host}:${port}`, prefix: keyPrefix + prefix };
}
