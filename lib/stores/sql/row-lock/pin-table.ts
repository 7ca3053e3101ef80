import { batched } from '../batching.js';
import type { Link } from '../connections/link.js';
import { isContention, SqlFault } from '../database.js';
import type { Database } from '../database.js';
import type { Dialect } from '../dialect.js';
import type { Tables } from '../layout.js';
import { unlessContended } from '../lock-table.js';

/**
 * A pin is a row that a process keeps locked while it holds keys. The server unlocks it when the
 * connection ends, which is how the others can tell at once that the process is gone.
 */
export class PinTable {
  /** Resolves whether the pin is locked. */
  readonly probe = batched((pins: string[]) => this.probeAll(pins));
  private readonly select: string;
  private readonly delete: string;
  private lastPin = 0;

  constructor(
    private readonly database: Database,
    private readonly dialect: Dialect,
    private readonly tables: Tables,
    private readonly session: string,
  ) {
    this.select = `SELECT 1 FROM ${tables.pins} WHERE pin = ?`;
    this.delete = `DELETE FROM ${tables.pins} WHERE pin = ?`;
  }

  /** Makes a pin, and locks it in a transaction that stays open on the link. */
  async create(): Promise<{ name: string; link: Link }> {
    const insert = `INSERT INTO ${this.tables.pins} (pin, created_at) VALUES (?, ${this.dialect.clock})`;
    const { link, result: name } = await this.database.borrow(async (link) => {
      const name = this.session + (++this.lastPin).toString(36);
      await link.query(insert, [name]);
      await this.lockOn(link, name);
      return name;
    });
    return { name, link };
  }

  /** Locks an existing pin in a further transaction. */
  async lock(name: string): Promise<Link> {
    return (await this.database.borrow((link) => this.lockOn(link, name))).link;
  }

  async unlock(name: string, link: Link): Promise<void> {
    await link.query(this.delete, [name]);
    await link.commit();
  }

  /** Deletes the pins that crashes left behind. */
  async sweep(cutoff: number): Promise<void> {
    const old = `SELECT pin FROM ${this.tables.pins} WHERE created_at < ?`;
    const { rows } = await this.database.query(old, [cutoff]);
    for (const name of rows.map(([pin]) => String(pin))) {
      if (await this.isLocked(name)) continue;
      await unlessContended(this.database.query(this.delete, [name]));
    }
  }

  private async lockOn(link: Link, name: string): Promise<void> {
    await link.begin();
    const { rows } = await link.query(`${this.select} ${this.database.driver.forShare}`, [name]);
    if (rows.length > 0) return;
    await link.rollback();
    throw new SqlFault('rolled-back', 'The pin was cleaned up');
  }

  private async probeAll(pins: string[]): Promise<boolean[]> {
    const locked = new Set<string>();
    for (const pin of new Set(pins)) if (await this.isLocked(pin)) locked.add(pin);
    return pins.map((pin) => locked.has(pin));
  }

  private async isLocked(pin: string): Promise<boolean> {
    const finds = async (sql: string) => (await this.database.query(sql, [pin])).rows.length > 0;
    try {
      return !(await finds(`${this.select} FOR UPDATE SKIP LOCKED`)) && (await finds(this.select));
    } catch (error) {
      if (isContention(error)) return true;
      throw error;
    }
  }
}
