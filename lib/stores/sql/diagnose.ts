import type { Finding } from '../../contract/store.js';
import { isFault } from './database.js';
import type { Database } from './database.js';
import type { Dialect } from './dialect.js';
import { FORMAT } from './layout.js';
import type { LockTable } from './lock-table.js';
import type { Settings } from './settings.js';

/** The finding if `isFine`, and otherwise the problem. */
export function expecting(isFine: boolean, message: string, problem: Finding): Finding {
  return isFine ? { severity: 'ok', message } : problem;
}

export const writable = (isWritable: boolean): Finding =>
  expecting(isWritable, 'The server accepts writes', {
    severity: 'error',
    message: 'The server or the session is read-only',
    remedy: 'Connect to the primary.',
  });

/** Changes nothing, and creates no table. */
export async function diagnose(
  database: Database,
  dialect: Dialect,
  settings: Settings,
  table: LockTable,
): Promise<Finding[]> {
  const server = await dialect.diagnose(database);
  try {
    await table.check();
  } catch (error) {
    return [...server, layoutProblem(error as Error, dialect, settings, table)];
  }
  const layout = `Table ${settings.tables.locks} has format ${FORMAT}`;
  return [...server, { severity: 'ok', message: layout }, await rights(database, settings)];
}

function layoutProblem(
  error: Error,
  { kind }: Dialect,
  { createTables, tables }: Settings,
  table: LockTable,
): Finding {
  if (!isFault(error, 'no-table')) {
    const remedy = `Grant SELECT on ${tables.locks} and ${tables.meta}, and use a release that knows their format.`;
    return { severity: 'error', message: error.message, remedy };
  }
  return {
    severity: createTables ? 'warning' : 'error',
    message: `Table ${tables.locks} is not set up${createTables ? '; the first lock does that' : ''}`,
    remedy: `Run the statements of ${kind}Ddl().`,
    fix: async () => void (await table.create()),
  };
}

async function rights(database: Database, { tables }: Settings): Promise<Finding> {
  const none = 'WHERE 1 = 0';
  const allRights = (name: string, column: string) => [
    `INSERT INTO ${name} SELECT * FROM ${name} ${none}`,
    `UPDATE ${name} SET ${column} = 0 ${none}`,
    `DELETE FROM ${name} ${none}`,
  ];
  const statements = [
    ...allRights(tables.locks, 'expires_at'),
    ...allRights(tables.pins, 'created_at'),
    ...allRights(tables.sessions, 'alive_until'),
    `UPDATE ${tables.meta} SET token_floor = 0 ${none}`,
  ];
  try {
    for (const statement of statements) await database.query(statement);
    return { severity: 'ok', message: 'The user has all the rights that locks need' };
  } catch (error) {
    return {
      severity: 'error',
      message: (error as Error).message,
      remedy: `Grant SELECT, INSERT, UPDATE and DELETE on ${Object.values(tables).join(', ')}.`,
    };
  }
}
