import { checkOptionNames, invalid } from '../../core/validation.js';
import { EPOCH_RECORD } from '../kit/cas/backend.js';

/** The version of the tables and of the state in their rows. */
export const FORMAT = 1;

export const LONGEST_PREFIX = 256;
export const LONGEST_KEY = LONGEST_PREFIX + 1024;

/** The most rows that one statement lists or deletes. */
export const PAGE_SIZE = 500;

/** Keys reach SQL in hex, which keeps every byte from every collation and sorts as the bytes do. */
export const toHex = (text: string): string => Buffer.from(text).toString('hex');

/** Starts the keys of the rows that are no locks. No UTF-8 text has this byte. */
export const OWN_ROWS = 'ff';
export const EPOCH_ROW = OWN_ROWS + toHex(EPOCH_RECORD);

/** Short enough that the suffixes fit in PostgreSQL's 63 bytes. */
const TABLE_NAME = /^([\w-]{1,63}\.)?\w{1,50}$/;

export interface TableOptions {
  /** A name, or `schema.name`. Three more tables get suffixes. Default `distributed_locks`. */
  table?: string;
}

/** Names, quoted for SQL. */
export interface Tables {
  /** A row for each key in recent use. */
  readonly locks: string;
  /** One row, with the format and the token floor. */
  readonly meta: string;
  /** The rows that `strategy: 'row-lock'` keeps locked. */
  readonly pins: string;
  /** The heartbeats of the processes that wait. */
  readonly sessions: string;
}

export function tablesOf({ quote }: { quote: string }, table = 'distributed_locks'): Tables {
  if (typeof table !== 'string' || !TABLE_NAME.test(table)) {
    const expected = 'up to 50 letters, digits and underscores, after an optional "schema."';
    throw invalid('table', expected, table);
  }
  const quoted = (name: string) => quote + name.replace('.', `${quote}.${quote}`) + quote;
  return {
    locks: quoted(table),
    meta: quoted(`${table}_meta`),
    pins: quoted(`${table}_pins`),
    sessions: quoted(`${table}_sessions`),
  };
}

export function ddlOf(
  dialect: { kind: string; quote: string; ddl(tables: Tables): string[] },
  options: TableOptions,
): string[] {
  checkOptionNames(`${dialect.kind}Ddl`, options, ['table']);
  return dialect.ddl(tablesOf(dialect, options.table));
}
