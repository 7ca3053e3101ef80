import { batched } from './batching.js';
import { isContention, isFault, SqlFault } from './database.js';
import type { Database } from './database.js';
import type { Dialect, RowChange } from './dialect.js';
import { MICROS } from './key-state.js';
import type { Reading } from './key-state.js';
import { FORMAT } from './layout.js';
import type { Settings } from './settings.js';

export interface Row extends Reading {
  /** In hex, with the prefix. */
  readonly key: string;
  /** Unique to the last write, or `''` if the key has no row. */
  readonly version: string;
  /** Whether the session that wrote `version` has reserved the next write. */
  readonly reserved: boolean;
  /** A `performance.now()` that precedes `now`. */
  readonly sentAt: number;
}

export const LONGEST_RESERVATION = 500;
export const PAGE_SIZE = 500;

/** Reads and writes rows in batches. Each is one statement, so no client can stall with rows locked. */
export class LockTable {
  readonly read = batched((keys: string[]) => this.readAll(keys));
  /** Resolves `false` when the change may have lost to another; the row's version then tells. */
  readonly write = batched((changes: RowChange[]) => this.writeAll(changes));
  private readonly select: string;
  private readonly isReserved: string;
  private creating?: Promise<unknown>;

  constructor(
    private readonly database: Database,
    private readonly dialect: Dialect,
    private readonly settings: Settings,
  ) {
    const { clock } = dialect;
    // The upper limit ends a reservation when the clock is set back.
    this.isReserved = `reserved_until - ${clock} BETWEEN 0 AND ${LONGEST_RESERVATION * MICROS}`;
    this.select = `
      SELECT m.format, m.token_floor, ${clock}, ${dialect.hex('l.lock_key')}, l.version, l.state,
        CASE WHEN ${this.isReserved} THEN 1 ELSE 0 END
      FROM ${settings.tables.meta} m`;
  }

  /** Asks the others to hold back their writes for some ms, unless someone else has. */
  async reserve(key: string, version: string, length: number): Promise<void> {
    const sql = `
      UPDATE ${this.settings.tables.locks}
      SET version = ?, reserved_until = ${this.dialect.clock} + ?
      WHERE lock_key = ? AND NOT (${this.isReserved})`;
    const values = [version, Math.ceil(length * MICROS), Buffer.from(key, 'hex')];
    await unlessContended(this.database.query(sql, values));
  }

  /** The unexpired rows whose keys start with `prefix`, in order. */
  async *scan(prefix: string): AsyncIterable<Row> {
    await this.read(prefix); // Checks the layout, which an empty page would not.
    const sql = `${this.select} JOIN ${this.settings.tables.locks} l
      ON l.lock_key >= ? AND l.lock_key < ? AND l.expires_at > ${this.dialect.clock}
      ORDER BY l.lock_key LIMIT ${PAGE_SIZE}`;
    // No UTF-8 text has the byte ff.
    const range = (from: string) => [from, `${prefix}ff`].map((key) => Buffer.from(key, 'hex'));
    for (let page, from = prefix; !page || page.length === PAGE_SIZE;) {
      yield* (page = await this.fetch(sql, range(from)));
      from = `${page.at(-1)?.key}00`;
    }
  }

  /** Rejects unless the tables exist, in our format. */
  async check(): Promise<void> {
    await this.fetchKeys(['']);
  }

  create(): Promise<unknown> {
    const creation = () =>
      this.database.run((link) => this.dialect.createTables(link, this.settings.tables));
    return (this.creating ??= unlessContended(creation()).finally(() => {
      this.creating = undefined;
    }));
  }

  private async readAll(keys: string[]): Promise<Row[]> {
    const rows = await this.fetchKeys(keys).catch(async (error: unknown) => {
      if (!isFault(error, 'no-table')) throw error;
      if (!this.settings.createTables) {
        const remedy = `run the statements of ${this.dialect.kind}Ddl()`;
        throw new SqlFault('no-table', `${error.message}: ${remedy}`);
      }
      await this.create();
      return this.fetchKeys(keys);
    });
    const found = new Map(rows.map((row) => [row.key, row]));
    const { now, floor, sentAt } = rows[0] as Row;
    return keys.map(
      (key) => found.get(key) ?? { key, version: '', reserved: false, now, floor, sentAt },
    );
  }

  /** Gives at least one row, for the clock and the floor, though it may belong to no key. */
  private async fetchKeys(keys: string[]): Promise<Row[]> {
    const { dialect, settings } = this;
    const sql = `${this.select} ${dialect.joinKeys(settings.tables.locks)}`;
    const rows = await this.fetch(sql, [dialect.keyList(keys)]);
    if (rows.length > 0) return rows;
    throw new SqlFault('no-table', `Table ${settings.tables.meta} is empty`);
  }

  private async fetch(sql: string, values: unknown[]): Promise<Row[]> {
    const sentAt = performance.now();
    const { rows } = await this.database.query(sql, values);
    return rows.map(([format, floor, now, key, version, state, reserved]) => {
      if (Number(format) !== FORMAT) {
        const found = `Table ${this.settings.tables.locks} has format ${Number(format)}`;
        throw new SqlFault('other', `${found}, but this release knows format ${FORMAT}: upgrade`);
      }
      return {
        key: textOf(key) ?? '',
        version: textOf(version) ?? '',
        state: textOf(state),
        reserved: Number(reserved) === 1,
        now: Number(now),
        floor: Number(floor),
        sentAt,
      };
    });
  }

  private async writeAll(changes: RowChange[]): Promise<boolean[]> {
    // Batches that lock their rows in one order cannot deadlock.
    const sorted = changes.toSorted((a, b) => (a.key < b.key ? -1 : 1));
    const write = this.dialect.write(this.database, this.settings.tables, sorted);
    const written = new Set(await unlessContended(write));
    return changes.map(({ key }) => written.has(key));
  }
}

const textOf = (cell: unknown) => (cell as string | Buffer | null)?.toString();

/** Strict isolation levels report a lost race as an error. */
export function unlessContended<T>(outcome: Promise<T>): Promise<T | undefined> {
  return outcome.catch((error: unknown) => {
    if (!isContention(error)) throw error;
    return undefined;
  });
}
