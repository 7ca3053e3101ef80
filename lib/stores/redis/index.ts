import type { LockStore } from '../../contract/store.js';
import { RedisConnection } from './connection.js';
import { Layout } from './layout.js';
import { readSettings, URL_SYNTAX } from './options.js';
import type { RedisStoreOptions } from './options.js';
import { toPortable } from '../redis-client/config/portable.js';
import { isCluster, readTarget } from '../redis-client/config/target.js';
import type { RedisTarget } from '../redis-client/config/target.js';
import { SCRIPT_COMMANDS } from './scripts.js';

export type { RedisCredentials } from '../redis-client/config/setup.js';
export type { RedisStoreOptions, RedisTarget };

/**
 * Keeps locks in Redis or Valkey: one server, Sentinel or Cluster.
 *
 * @param target A URL, ioredis options, or a client. A client only lends its settings: the store
 * opens connections of its own.
 */
export function redisStore(target: RedisTarget, options: RedisStoreOptions = {}): LockStore {
  const { template, keyPrefix, urlOptions } = readTarget(target, URL_SYNTAX);
  const settings = readSettings(options, urlOptions);
  const layout = new Layout(keyPrefix + settings.prefix, isCluster(template));
  return {
    kind: 'redis',
    capabilities: {
      fifo: true,
      fencing: true,
      readLocks: true,
      semaphores: true,
      holdAtLeast: true,
      weights: true,
      notes: true,
      tickets: true,
      sessionBound: false,
    },
    tokenOffset: settings.tokenOffset,
    recipe: () => ({
      file: 'stores/redis/thread.js',
      factory: 'storeInThread',
      args: [toPortable(target, template), { ...options, credentials: undefined }],
      credentials: settings.credentials,
    }),
    connect: (context) =>
      new RedisConnection(template, {
        ...context,
        ...settings,
        layout,
        prefix: layout.prefix,
        shardKeys: layout.hashes,
        channel: layout.channels + context.session,
        scriptCommands: SCRIPT_COMMANDS,
      }),
  };
}
