import type { Pool, PoolOptions } from 'mysql2';
import type { LockStore, StoreRecipe } from '../../../contract/store.js';
import type { Settings } from '../settings.js';
import { refuseConnectHooks, sqlStore } from '../sql-store.js';
import { mysql } from './dialect.js';
import { MysqlDriver, configOf } from './driver.js';
import type { MysqlTarget } from './driver.js';

/** What decides where a connection goes and how it logs in. */
const LOGIN_OPTIONS = [
  ...['host', 'port', 'socketPath', 'localAddress', 'stream', 'ssl', 'database', 'charsetNumber'],
  ...['user', 'password', 'password2', 'password3', 'passwordSha1', 'authPlugins'],
  ...['authSwitchHandler', 'insecureAuth', 'enableCleartextPlugin'],
  ...['allowPublicKeyRetrieval', 'serverPublicKey'],
];

export function recipeFor(target: MysqlTarget, settings: Settings): StoreRecipe {
  const config = 'pool' in target ? loginOf(target.pool) : target.config;
  return { file: 'stores/sql/mysql/thread.js', factory: 'storeInThread', args: [config, settings] };
}

/** Makes the store again in the thread of `renew: 'thread'`. */
export function storeInThread(config: PoolOptions, settings: Settings): LockStore {
  return sqlStore(mysql, settings, ({ timeout }) => new MysqlDriver({ config }, timeout));
}

function loginOf(pool: Pool): PoolOptions {
  refuseConnectHooks(pool.listenerCount('connection'));
  const all = Object.entries(configOf(pool).connectionConfig);
  return Object.fromEntries(all.filter(([name, value]) => value && LOGIN_OPTIONS.includes(name)));
}
