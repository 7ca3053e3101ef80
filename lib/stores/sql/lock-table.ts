import type { CasRecord, CasSnapshot, CasWrite } from '../kit/cas/backend.js';
import { MICROS } from '../kit/cas/entries.js';
import { hasRestarted } from '../kit/cas/recovery.js';
import { LONGEST_RESERVATION } from '../kit/cas/updater.js';
import { batched } from './batching.js';
import type { Result } from './connections/driver.js';
import { isContention, isFault, SqlFault } from './database.js';
import type { Database } from './database.js';
import type { Dialect, Outcome, WriteStatement } from './dialect.js';
import { FORMAT, PAGE_SIZE } from './layout.js';
import type { Settings } from './settings.js';

/**
 * Reads and writes rows in batches, by keys in hex. Each batch is one statement, so no client can
 * stall with rows locked.
 */
export class LockTable {
  readonly read = batched((requests: string[][]) => this.readAll(requests));
  private readonly writers = new Map<WriteStatement, (write: CasWrite) => Promise<Outcome>>();
  private readonly isReserved: string;
  private creating?: Promise<unknown>;

  constructor(
    private readonly database: Database,
    private readonly dialect: Dialect,
    private readonly settings: Settings,
  ) {
    // The upper limit ends a reservation when the clock is set back.
    const longest = LONGEST_RESERVATION * MICROS;
    this.isReserved = `reserved_until - ${dialect.clock} BETWEEN 0 AND ${longest}`;
  }

  write(write: CasWrite): Promise<Outcome> {
    const statement = this.dialect.statementFor(write);
    const writer =
      this.writers.get(statement) ??
      batched((writes: CasWrite[]) => this.writeAll(statement, writes));
    this.writers.set(statement, writer);
    return writer(write);
  }

  async reserve(key: string, version: string, duration: number): Promise<void> {
    const sql = `
      UPDATE ${this.settings.tables.locks}
      SET version = ?, reserved_until = ${this.dialect.clock} + ?
      WHERE lock_key = ? AND NOT (${this.isReserved})`;
    await unlessContended(this.query(sql, [version, duration, Buffer.from(key, 'hex')]));
  }

  /** The keys of the unexpired rows that start with `prefix`, in order. */
  async *scan(prefix: string): AsyncIterable<string[]> {
    await this.read([prefix]); // Checks the format, which an empty page would not.
    const sql = `
      SELECT ${this.dialect.hex('lock_key')} FROM ${this.settings.tables.locks}
      WHERE lock_key >= ? AND lock_key < ? AND expires_at > ${this.dialect.clock}
      ORDER BY lock_key LIMIT ${PAGE_SIZE}`;
    // No UTF-8 text has the byte ff.
    const range = (from: string) => [from, `${prefix}ff`].map((key) => Buffer.from(key, 'hex'));
    for (let page, from = prefix; !page || page.length === PAGE_SIZE;) {
      yield (page = (await this.query(sql, range(from))).rows.map(([key]) => String(key)));
      from = `${page.at(-1)}00`;
    }
  }

  /** Runs a statement, after creating the tables if one is missing. */
  query(sql: string, values?: unknown[]): Promise<Result> {
    return this.withTables(() => this.database.query(sql, values));
  }

  /** Rejects unless the tables exist, in our format. */
  async check(): Promise<void> {
    await this.fetch(['']);
  }

  create(): Promise<unknown> {
    const creation = () =>
      this.database.run((link) => this.dialect.createTables(link, this.settings.tables));
    return (this.creating ??= unlessContended(creation()).finally(() => {
      this.creating = undefined;
    }));
  }

  private async withTables<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (!isFault(error, 'no-table')) throw error;
      const { dialect, settings } = this;
      if (error instanceof EmptyMetaTable) {
        await unlessContended(this.database.query(dialect.insertMeta(settings.tables)));
      } else if (settings.createTables) {
        await this.create();
      } else {
        const remedy = `run the statements of ${dialect.kind}Ddl()`;
        throw new SqlFault('no-table', `${error.message}: ${remedy}`);
      }
      return work();
    }
  }

  private async readAll(requests: string[][]): Promise<CasSnapshot[]> {
    const keys = [...new Set(requests.flat())];
    const { rows, startedAt } = await this.withTables(() => this.fetch(keys));
    const found = new Map<string, CasRecord>();
    for (const [, , , , key, version, value, reserved] of rows) {
      if (version === null) continue;
      const record = { version: (version as string | Buffer).toString(), value: String(value) };
      found.set(String(key), { ...record, reserved: Number(reserved) === 1 });
    }
    const [, floor, now, server] = rows[0] as unknown[];
    const common = { now: Number(now), floor: Number(floor), server: String(server), startedAt };
    return requests.map((keys) => ({ ...common, records: keys.map((key) => found.get(key)) }));
  }

  /** Gives at least one row, for the clock and the floor, though it may belong to no key. */
  private async fetch(keys: string[]): Promise<{ rows: unknown[][]; startedAt?: number }> {
    const { dialect } = this;
    const { locks, meta } = this.settings.tables;
    const sql = `
      SELECT m.format, m.token_floor, ${dialect.clock}, ${dialect.server},
        ${dialect.hex('l.lock_key')}, l.version, l.state,
        CASE WHEN ${this.isReserved} THEN 1 ELSE 0 END
      FROM ${meta} m ${dialect.joinKeys(locks)}`;
    const { rows, startedAt } = await this.database.run(async (link) => ({
      startedAt: await link.startedAt(),
      ...(await link.query(sql, [dialect.keyList(keys)])),
    }));
    if (!rows[0]) throw new EmptyMetaTable('no-table', `Table ${meta} is empty`);
    const format = Number(rows[0][0]);
    if (format === FORMAT) return { rows, startedAt };
    const found = `Table ${locks} has format ${format}`;
    throw new SqlFault('other', `${found}, but this release knows format ${FORMAT}: upgrade`);
  }

  private async writeAll(statement: WriteStatement, writes: CasWrite[]): Promise<Outcome[]> {
    // Batches that lock their rows in one order cannot deadlock.
    const sorted = writes.toSorted((a, b) => (a.key < b.key ? -1 : 1));
    let attempts = 0;
    const outcomeOf = await this.database
      .run(async (link) => {
        attempts++;
        const startedAt = await link.startedAt();
        const isOutdated = ({ assumes: { runningSince = Infinity, now } }: CasWrite) =>
          hasRestarted(runningSince, startedAt, now);
        return sorted.some(isOutdated)
          ? () => false
          : statement(link, this.settings.tables, sorted);
      })
      .catch((error: unknown) => {
        // The read that follows creates a missing table.
        if (isFault(error, 'no-table')) return () => undefined;
        if (isContention(error)) return () => false;
        throw error;
      });
    // A later attempt finds its row changed if an earlier one was stored.
    return writes.map((write) => (attempts > 1 ? outcomeOf(write) || undefined : outcomeOf(write)));
  }
}

/** Someone has emptied the tables, which needs no right to create them. */
class EmptyMetaTable extends SqlFault {}

/** Strict isolation levels report a lost race as an error. */
export function unlessContended<T>(outcome: Promise<T>): Promise<T | undefined> {
  return outcome.catch((error: unknown) => {
    if (!isContention(error)) throw error;
    return undefined;
  });
}
