import type { CasHeartbeats } from '../kit/cas/backend.js';
import { batched } from './batching.js';
import type { Dialect } from './dialect.js';
import type { Tables } from './layout.js';
import { unlessContended } from './lock-table.js';
import type { LockTable } from './lock-table.js';

/**
 * A process that waits proves its life in a row of its own. In the key's row, the proofs of many
 * processes would lose races to each other and to the holder, and live waiters their places.
 */
export class HeartbeatTable implements CasHeartbeats {
  readonly read = batched(async (requests: void[]) => {
    const sql = `SELECT session_id, alive_until FROM ${this.tables.sessions}`;
    const { rows } = await this.database.query(sql);
    const aliveUntil = new Map(rows.map(([session, time]) => [String(session), Number(time)]));
    return requests.map(() => aliveUntil);
  });

  constructor(
    private readonly database: Pick<LockTable, 'query'>,
    private readonly dialect: Dialect,
    private readonly tables: Tables,
    private readonly session: string,
  ) {}

  async beat(duration: number): Promise<void> {
    const sql = `
      INSERT INTO ${this.tables.sessions} (session_id, alive_until)
      VALUES (?, ${this.dialect.clock} + ?)
      ${this.dialect.orUpdate('session_id', 'alive_until')}`;
    await unlessContended(this.database.query(sql, [this.session, duration]));
  }

  /** Deletes the rows of processes that no longer wait. */
  async sweep(cutoff: number): Promise<void> {
    const old = `FROM ${this.tables.sessions} WHERE alive_until < ?`;
    const { rows } = await this.database.query(`SELECT session_id ${old}`, [cutoff]);
    for (const [session] of rows) {
      await this.database.query(`DELETE ${old} AND session_id = ?`, [cutoff, String(session)]);
    }
  }
}
