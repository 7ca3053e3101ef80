import type { Pool } from 'pg';
import { LockUsageError } from '../../../core/errors.js';
import type { LockStore } from '../../../contract/store.js';
import { ddlOf } from '../layout.js';
import type { TableOptions } from '../layout.js';
import { readSettings } from '../settings.js';
import type { SqlStoreOptions } from '../settings.js';
import { sqlStore } from '../sql-store.js';
import { postgres } from './dialect.js';
import { PostgresDriver } from './driver.js';
import { recipeFor } from './thread.js';
import { readPostgresUrl } from './url.js';

export type { SqlStoreOptions as PostgresStoreOptions, TableOptions };

/**
 * Keeps locks in PostgreSQL.
 *
 * @param database A `postgres://` URL, or a `pg` pool, which is never closed or reconfigured.
 */
export function postgresStore(database: string | Pool, options: SqlStoreOptions = {}): LockStore {
  const target = typeof database === 'string' ? readPostgresUrl(database) : readPool(database);
  const settings = readSettings(postgres, options, target);
  const recipe = () => recipeFor(target, settings);
  return sqlStore(postgres, settings, ({ timeout }) => new PostgresDriver(target, timeout), recipe);
}

/** The statements that create the store's tables, for your own migrations. They can run twice. */
export function postgresDdl(options: TableOptions = {}): string[] {
  return ddlOf(postgres, options);
}

function readPool(pool: Pool) {
  if (typeof pool?.totalCount === 'number') return { pool, givenPoolSize: pool.options.max };
  throw new LockUsageError('postgresStore takes a postgres:// URL or a Pool from "pg"');
}
