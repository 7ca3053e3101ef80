import { POLL_INTERVAL, WAITER_TTL } from '../../contract/store.js';
import type { StoreContext } from '../../contract/store.js';
import { batched } from './batching.js';
import type { Database } from './database.js';
import type { Dialect } from './dialect.js';
import { MICROS } from './key-state.js';
import type { KeyState } from './key-state.js';
import type { Tables } from './layout.js';
import { unlessContended } from './lock-table.js';
import type { Waiter } from './stored-state.js';

/** The polls of many keys share one beat. */
const BEAT_SPACING = POLL_INTERVAL / 2;

/**
 * A process that waits proves its life in a row of its own. In the key's row, the proofs of many
 * processes would lose races to each other and to the holder, and live waiters their places.
 */
export class Heartbeats {
  private aliveUntil = new Map<string, number>();
  private readonly refresh = batched(async (requests: undefined[]) => {
    await this.read();
    return requests;
  });
  private lastBeatAt = -Infinity;
  private isFailing = false;

  constructor(
    private readonly database: Database,
    private readonly dialect: Dialect,
    private readonly tables: Tables,
    private readonly context: StoreContext,
  ) {}

  async beat(): Promise<void> {
    const { database, dialect, context } = this;
    const now = performance.now();
    if (now < this.lastBeatAt + BEAT_SPACING) return;
    this.lastBeatAt = now;
    const sql = `
      INSERT INTO ${this.tables.sessions} (session_id, alive_until)
      VALUES (?, ${dialect.clock} + ${WAITER_TTL * MICROS})
      ${dialect.orUpdate('session_id', 'alive_until')}`;
    try {
      await unlessContended(database.query(sql, [context.session]));
      this.isFailing = false;
    } catch (error) {
      if (this.isFailing || database.closed) return;
      this.isFailing = true;
      context.listener.warn(`Waiters may lose their places: ${(error as Error).message}`);
    }
  }

  /** Passes over the waiters of other processes that have fallen silent. */
  dropSilent(state: KeyState): Promise<void> | undefined {
    const isSilent = (waiter: Waiter): boolean =>
      waiter.session !== this.context.session &&
      state.sessionOf(waiter).aliveUntil <= state.now &&
      (this.aliveUntil.get(waiter.session) ?? 0) <= state.now;
    if (!state.waiters.some(isSilent)) return undefined;
    return this.refresh(undefined).then(() => state.passOver(isSilent));
  }

  /** Deletes the rows of processes that no longer wait. */
  async sweep(cutoff: number): Promise<void> {
    const old = `FROM ${this.tables.sessions} WHERE alive_until < ?`;
    const { rows } = await this.database.query(`SELECT session_id ${old}`, [cutoff]);
    for (const [session] of rows) {
      await this.database.query(`DELETE ${old} AND session_id = ?`, [cutoff, String(session)]);
    }
  }

  private async read(): Promise<void> {
    const sql = `SELECT session_id, alive_until FROM ${this.tables.sessions}`;
    const { rows } = await this.database.query(sql);
    this.aliveUntil = new Map(rows.map(([session, time]) => [String(session), Number(time)]));
  }
}
