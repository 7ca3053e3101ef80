import type { Pool } from 'mysql2';
import type { Pool as PromisePool } from 'mysql2/promise';
import { LockUsageError } from '../../../core/errors.js';
import type { LockStore } from '../../../contract/store.js';
import { ddlOf } from '../layout.js';
import type { TableOptions } from '../layout.js';
import { readSettings } from '../settings.js';
import type { SqlStoreOptions } from '../settings.js';
import { sqlStore } from '../sql-store.js';
import { mysql } from './dialect.js';
import { MysqlDriver } from './driver.js';
import { recipeFor } from './thread.js';
import { readMysqlUrl } from './url.js';

export type { SqlStoreOptions as MysqlStoreOptions, TableOptions };

/**
 * Keeps locks in MySQL 8 or MariaDB 10.6, or later.
 *
 * @param database A `mysql://` URL, or a pool from `mysql2` or `mysql2/promise`, which is never
 * closed or reconfigured.
 */
export function mysqlStore(
  database: string | Pool | PromisePool,
  options: SqlStoreOptions = {},
): LockStore {
  const target = typeof database === 'string' ? readMysqlUrl(database) : readPool(database);
  const settings = readSettings(mysql, options, target);
  const recipe = () => recipeFor(target, settings);
  return sqlStore(mysql, settings, ({ timeout }) => new MysqlDriver(target, timeout), recipe);
}

/** The statements that create the store's tables, for your own migrations. They can run twice. */
export function mysqlDdl(options: TableOptions = {}): string[] {
  return ddlOf(mysql, options);
}

function readPool(given: Pool | PromisePool) {
  const pool = ((given as PromisePool | undefined)?.pool ?? given) as Pool | undefined;
  if (typeof pool?.getConnection === 'function' && pool.config) {
    // A limit of 0 means none.
    return { pool, givenPoolSize: pool.config.connectionLimit || Infinity };
  }
  throw new LockUsageError('mysqlStore takes a mysql:// URL or a Pool from "mysql2"');
}
