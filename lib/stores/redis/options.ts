import { checkOptionNames, duration, invalid, wholeNumber } from '../../core/validation.js';
import type { Duration } from '../../core/validation.js';
import type { StoreOptions } from '../../contract/store.js';
import type { ClientSetup } from '../redis-client/setup.js';
import type { Layout } from './layout.js';

export interface RedisStoreOptions extends StoreOptions {
  /**
   * How many replicas must have a grant or renewal before it counts. By default, all that the
   * primary has. `0` waits for none.
   */
  replicas?: number;
  /** How long a server that has just started keeps its locks for earlier holders. Default 2 s. */
  restartGrace?: Duration;
  /**
   * How long a primary grants nothing after losing a replica, where neither Sentinel nor Cluster
   * can confirm that it is still the primary. Default 10 s.
   */
  replicaLossDelay?: Duration;
}

/** All that the parts of one connection share. */
export interface Setup extends ClientSetup {
  readonly layout: Layout;
}

export const OPTION_NAMES = [
  'prefix',
  'tokenOffset',
  'replicas',
  'restartGrace',
  'replicaLossDelay',
] as const;

export function readSettings(options: RedisStoreOptions, fromUrl: RedisStoreOptions) {
  checkOptionNames('redisStore', options, OPTION_NAMES);
  const prefix = options.prefix ?? fromUrl.prefix ?? 'lock:';
  if (typeof prefix !== 'string' || !prefix.isWellFormed()) throw invalid('prefix', 'text', prefix);
  const replicas = options.replicas ?? fromUrl.replicas;
  return {
    prefix,
    tokenOffset: wholeNumber('tokenOffset', options.tokenOffset ?? fromUrl.tokenOffset ?? 0, 0),
    replicas: replicas === undefined ? undefined : wholeNumber('replicas', replicas, 0),
    restartGrace: duration('restartGrace', options.restartGrace ?? fromUrl.restartGrace ?? 2000),
    replicaLossDelay: duration(
      'replicaLossDelay',
      options.replicaLossDelay ?? fromUrl.replicaLossDelay ?? 10_000,
    ),
  };
}
