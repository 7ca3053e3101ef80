import type { Finding } from '../../contract/store.js';
import type { CasWrite } from '../kit/cas/backend.js';
import type { FaultKind } from './connections/fault.js';
import type { Link } from './connections/link.js';
import type { Database } from './database.js';
import type { Tables } from './layout.js';

/** Whether a write was stored, or `undefined` if the statement does not tell. */
export type Outcome = boolean | undefined;

/** Applies writes, whose keys are in hex, in the order given. It checks all that they assume. */
export type WriteStatement = (
  link: Link,
  tables: Tables,
  writes: CasWrite[],
) => Promise<(write: CasWrite) => Outcome>;

/** All that differs between the databases. */
export interface Dialect {
  readonly kind: string;
  readonly quote: string;
  /** SQL for the server's time, in µs since 1970, whatever the session's time zone. */
  readonly clock: string;
  /** SQL for a whole number that is another on a promoted replica. */
  readonly server: string;
  /** SQL for a binary column in lower-case hex. */
  hex(column: string): string;
  /** SQL that joins to `locks`, as `l`, the keys in a parameter made by `keyList`. */
  joinKeys(locks: string): string;
  keyList(keys: string[]): unknown;
  /** SQL after an `INSERT` that sets `column` instead, where a row has the same `key`. */
  orUpdate(key: string, column: string): string;
  ddl(tables: Tables): string[];
  /** The last statement of `ddl`. */
  insertMeta(tables: Tables): string;
  createTables(link: Link, tables: Tables): Promise<unknown>;
  /** Writes with the same statement share a batch. */
  statementFor(write: CasWrite): WriteStatement;
  /** Deletes those of the sorted keys whose rows expired before `cutoff`. */
  remove(database: Database, tables: Tables, keys: string[], cutoff: number): Promise<unknown>;
  classify(error: unknown): FaultKind;
  diagnose(database: Database): Promise<Finding[]>;
}
