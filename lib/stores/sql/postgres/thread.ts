import type { Pool, PoolConfig } from 'pg';
import type { LockStore, StoreRecipe } from '../../../contract/store.js';
import type { Settings } from '../settings.js';
import { refuseConnectHooks, sqlStore } from '../sql-store.js';
import { postgres } from './dialect.js';
import { PostgresDriver } from './driver.js';
import type { PostgresTarget } from './driver.js';

/** Options of a pool that may be functions, and that the store does not need. */
const UNUSED = { Client: undefined, Promise: undefined, log: undefined, types: undefined };

export function recipeFor(target: PostgresTarget, settings: Settings): StoreRecipe {
  const { password, ...config } = 'pool' in target ? configOf(target.pool) : target.config;
  const isFunction = typeof password === 'function';
  return {
    file: 'stores/sql/postgres/thread.js',
    factory: 'storeInThread',
    args: [isFunction ? config : { ...config, password }, settings],
    credentials: isFunction ? password : undefined,
  };
}

/** Makes the store again in the thread of `renew: 'thread'`. */
export function storeInThread(
  given: PoolConfig,
  settings: Settings,
  password = given.password,
): LockStore {
  const config = { ...given, password };
  return sqlStore(postgres, settings, ({ timeout }) => new PostgresDriver({ config }, timeout));
}

function configOf(pool: Pool): PoolConfig {
  refuseConnectHooks(pool.listenerCount('connect'));
  // A pool hides its password and private key from a spread.
  const { password, ssl } = pool.options;
  const tls = typeof ssl === 'object' && ssl?.key ? { ...ssl, key: ssl.key } : ssl;
  return { ...pool.options, ...UNUSED, password, ssl: tls };
}
