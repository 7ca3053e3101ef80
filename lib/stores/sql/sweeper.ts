import { MICROS } from '../kit/cas/entries.js';
import type { Database } from './database.js';
import type { Dialect } from './dialect.js';
import { PAGE_SIZE } from './layout.js';
import { unlessContended } from './lock-table.js';
import type { Settings } from './settings.js';

/** After the last write, this many more sweeps are sure to find its row old enough. */
const SWEEPS_AFTER_A_WRITE = 4;

/** Deletes the rows of unused keys. It rests while the process takes no locks. */
export class Sweeper {
  private sweepsLeft = 0;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly database: Database,
    private readonly dialect: Dialect,
    private readonly settings: Settings,
    private readonly sideTables: { sweep(cutoff: number): Promise<void> }[],
    private readonly warn: (message: string) => void,
  ) {}

  noteWrite(): void {
    this.sweepsLeft = SWEEPS_AFTER_A_WRITE;
    // At once, or a process that lives for a moment would never sweep.
    if (!this.timer) this.schedule(0);
  }

  close(): void {
    clearTimeout(this.timer);
  }

  private schedule(delay: number): void {
    if (!this.database.closed) this.timer = setTimeout(() => void this.run(), delay).unref();
  }

  private async run(): Promise<void> {
    await unlessContended(this.sweep()).catch((error: Error) => {
      if (!this.database.closed) this.warn(`Could not clean up unused keys: ${error.message}`);
    });
    if (this.sweepsLeft-- > 0) this.schedule(this.settings.cleanupAfter);
    else this.timer = undefined;
  }

  private async sweep(): Promise<void> {
    const { database, dialect } = this;
    const { tables, cleanupAfter } = this.settings;
    const age = cleanupAfter * MICROS;
    const cutoff = Number((await database.query(`SELECT ${dialect.clock}`)).rows[0]?.[0]) - age;

    // No row's token is above its expiry, so the new floor covers all that is deleted below.
    // It is raised first, and whoever raises it does the sweep for everyone.
    const { affected } = await database.query(
      `UPDATE ${tables.meta} SET token_floor = ? WHERE id = 1 AND token_floor < ?`,
      [cutoff, cutoff - age / 2],
    );
    if (affected === 0) return;

    const sql = `
      SELECT ${dialect.hex('lock_key')} FROM ${tables.locks}
      WHERE lock_key > ? AND expires_at < ? ORDER BY lock_key LIMIT ${PAGE_SIZE}`;
    for (let after: string | undefined = ''; after !== undefined;) {
      const { rows } = await database.query(sql, [Buffer.from(after, 'hex'), cutoff]);
      const keys: string[] = rows.map(([key]) => String(key));
      if (keys.length > 0) await unlessContended(dialect.remove(database, tables, keys, cutoff));
      after = keys[PAGE_SIZE - 1];
    }
    for (const table of this.sideTables) await table.sweep(cutoff);
  }
}
