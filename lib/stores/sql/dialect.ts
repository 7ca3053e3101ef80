import type { Finding } from '../../contract/store.js';
import type { FaultKind } from './connections/fault.js';
import type { Link } from './connections/link.js';
import type { Database } from './database.js';
import type { Tables } from './layout.js';

/** Replaces a key's row, if no one else has since it was read. Times are µs on the server's clock. */
export interface RowChange {
  /** In hex. */
  readonly key: string;
  /** The version that was read, or `''` if there was no row. */
  readonly expected: string;
  readonly version: string;
  readonly state: string;
  readonly expiresAt: number;
  /** A higher token floor means that a newer row may have come and gone since the read. */
  readonly highestFloor: number;
  /** The claims of other sessions that this change admits. */
  readonly calls: readonly { readonly session: string; readonly id: number }[];
}

/** All that differs between the databases. */
export interface Dialect {
  readonly kind: string;
  readonly quote: string;
  /** SQL for the server's time, in µs since 1970, whatever the session's time zone. */
  readonly clock: string;
  /** SQL for a binary column in lower-case hex. */
  hex(column: string): string;
  /** SQL that joins to `locks`, as `l`, the keys in a parameter made by `keyList`. */
  joinKeys(locks: string): string;
  keyList(keys: string[]): unknown;
  /** SQL after an `INSERT` that sets `column` instead, where a row has the same `key`. */
  orUpdate(key: string, column: string): string;
  ddl(tables: Tables): string[];
  createTables(link: Link, tables: Tables): Promise<unknown>;
  /** Applies changes in the order given, and resolves the keys that are known to be written. */
  write(database: Database, tables: Tables, changes: RowChange[]): Promise<string[]>;
  /** Deletes those of the sorted keys whose rows expired before `cutoff`. */
  remove(database: Database, tables: Tables, keys: string[], cutoff: number): Promise<unknown>;
  classify(error: unknown): FaultKind;
  diagnose(database: Database): Promise<Finding[]>;
}
