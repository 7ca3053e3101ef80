import { duration, wholeNumber } from '../../core/validation.js';
import type { Duration } from '../../core/validation.js';
import { COMMON_OPTIONS, mergeOptions } from '../kit/options.js';
import { readClientOptions } from '../redis-client/config/setup.js';
import type { ClientOptions, ClientSetup } from '../redis-client/config/setup.js';
import type { StoreSyntax } from '../redis-client/config/url.js';
import type { Layout } from './layout.js';

export interface RedisStoreOptions extends ClientOptions {
  /**
   * How many replicas must have a grant or renewal before it counts. By default, all that are in
   * sync. `0` waits for none.
   */
  replicas?: number;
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

export const URL_SYNTAX: StoreSyntax<RedisStoreOptions> = {
  owner: 'redisStore',
  options: [...COMMON_OPTIONS, 'replicas', 'restartGrace', 'replicaLossDelay'],
};

export function readSettings(inCode: RedisStoreOptions, inUrl?: RedisStoreOptions) {
  const options = mergeOptions('redisStore', [...URL_SYNTAX.options, 'credentials'], inCode, inUrl);
  const { replicas, replicaLossDelay = 10_000 } = options;
  return {
    ...readClientOptions(options),
    replicas: replicas === undefined ? undefined : wholeNumber('replicas', replicas, 0),
    replicaLossDelay: duration('replicaLossDelay', replicaLossDelay),
  };
}
