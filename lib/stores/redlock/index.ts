import type { LockStore } from '../../contract/store.js';
import { toPortable } from '../redis-client/config/portable.js';
import type { ServerTarget } from '../redis-client/config/target.js';
import { RedlockConnection } from './connection.js';
import { readSettings } from './options.js';
import type { RedlockStoreOptions } from './options.js';

export type { RedisCredentials } from '../redis-client/config/setup.js';
export type { RedlockStoreOptions };

/**
 * Keeps each lock on a majority of independent Redis servers, in the format of `redlock`.
 *
 * @param servers An odd number of URLs, ioredis options or clients. A client only lends its settings: the store
 * opens connections of its own.
 */
export function redlockStore(
  servers: readonly ServerTarget[],
  options: RedlockStoreOptions = {},
): LockStore {
  const settings = readSettings(servers, options);
  return {
    kind: 'redlock',
    capabilities: {
      fifo: false,
      fencing: false,
      readLocks: false,
      semaphores: false,
      holdAtLeast: true,
      sessionBound: false,
    },
    tokenOffset: settings.tokenOffset,
    recipe: () => ({
      file: 'stores/redlock/thread.js',
      factory: 'storeInThread',
      args: [
        settings.servers.map((template, index) => toPortable(servers[index], template)),
        { ...options, credentials: undefined },
      ],
      credentials: settings.credentials,
    }),
    connect: (context) => new RedlockConnection(settings, context),
  };
}
