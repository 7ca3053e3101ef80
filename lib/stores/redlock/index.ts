import type { Redis } from 'ioredis';
import type { LockStore } from '../../contract/store.js';
import { RedlockConnection } from './connection.js';
import { readSettings } from './options.js';
import type { RedlockStoreOptions } from './options.js';

export type { RedlockStoreOptions };

/**
 * Keeps each lock on a majority of independent Redis servers, in the format of `redlock`.
 *
 * @param servers An odd number of URLs or clients. A client only lends its settings: the store
 * opens connections of its own.
 */
export function redlockStore(
  servers: readonly (string | Redis)[],
  options: RedlockStoreOptions = {},
): LockStore {
  const { tokenOffset, restartGrace, servers: checked } = readSettings(servers, options);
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
    tokenOffset,
    connect: (context) => new RedlockConnection(checked, { ...context, restartGrace }),
  };
}
