import type { Pool } from 'pg';
import { LockUsageError } from '../../../core/errors.js';
import type { LockStore } from '../../../contract/store.js';
import { ddlOf } from '../layout.js';
import type { TableOptions } from '../layout.js';
import { readSettings } from '../settings.js';
import type { SqlStoreOptions } from '../settings.js';
import { sqlStore } from '../sql-store.js';
import { readUrl } from '../url.js';
import { postgres } from './dialect.js';
import { PostgresDriver } from './driver.js';

export type { SqlStoreOptions as PostgresStoreOptions, TableOptions };

/**
 * Keeps locks in PostgreSQL.
 *
 * @param database A `postgres://` URL, or a `pg` pool, which is never closed or reconfigured.
 */
export function postgresStore(database: string | Pool, options: SqlStoreOptions = {}): LockStore {
  const isUrl = typeof database === 'string';
  if (!isUrl && typeof database?.totalCount !== 'number') {
    throw new LockUsageError('postgresStore takes a postgres:// URL or a Pool from "pg"');
  }
  const [target, allOptions] = isUrl
    ? readUrl(database, ['postgres', 'postgresql'], options)
    : [database, options];
  const settings = readSettings(postgres, allOptions, isUrl ? undefined : database.options.max);
  return sqlStore(
    postgres,
    settings,
    ({ timeout }) => new PostgresDriver(target, settings.poolSize, timeout),
  );
}

/** The statements that create the store's tables, for your own migrations. They can run twice. */
export function postgresDdl(options: TableOptions = {}): string[] {
  return ddlOf(postgres, options);
}
