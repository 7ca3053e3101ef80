import type { Dialect, RowChange } from '../dialect.js';
import { FORMAT } from '../layout.js';
import type { Tables } from '../layout.js';
import { channelOf } from './notifications.js';
import { diagnosePostgres } from './diagnose.js';

/** Serialization failure, which can befall even a read, and deadlock. */
const ROLLED_BACK = ['40001', '40P01'];
const LOCK_TIMEOUT = '55P03';
const NO_TABLE = '42P01';
/** Connection faults, a backend that was ended, and an idle transaction that timed out. */
const DROPPED = /^(08|57P|25P03)/;

const ddl = ({ locks, meta, pins, sessions }: Tables): string[] => [
  // With room in each page and no index but the key's, updates need no vacuum to reuse space.
  `CREATE TABLE IF NOT EXISTS ${locks} (
  lock_key bytea PRIMARY KEY,
  version text NOT NULL,
  state text NOT NULL,
  expires_at bigint NOT NULL,
  reserved_until bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50)`,
  `CREATE TABLE IF NOT EXISTS ${pins} (
  pin text PRIMARY KEY,
  created_at bigint NOT NULL
)`,
  `CREATE TABLE IF NOT EXISTS ${sessions} (
  session_id text PRIMARY KEY,
  alive_until bigint NOT NULL
)`,
  `CREATE TABLE IF NOT EXISTS ${meta} (
  id integer PRIMARY KEY CHECK (id = 1),
  format integer NOT NULL,
  token_floor bigint NOT NULL
)`,
  `INSERT INTO ${meta} (id, format, token_floor) VALUES (1, ${FORMAT}, 0) ON CONFLICT DO NOTHING`,
];

// A grant that a crash could undo is no grant, whatever the session prefers for its own data.
const DURABLY = `(SELECT CASE current_setting('synchronous_commit')
  WHEN 'off' THEN set_config('synchronous_commit', 'on', true) ELSE 'on' END) = 'on'`;

const upsert = ({ locks, meta }: Tables) => `
  INSERT INTO ${locks} AS l (lock_key, version, state, expires_at)
  SELECT decode(key, 'hex'), version, state, expires_at
  FROM json_to_recordset(?) AS change(key text, version text, state text, expires_at bigint, floor bigint)
  WHERE floor >= (SELECT token_floor FROM ${meta}) AND ${DURABLY}
  ON CONFLICT (lock_key) DO UPDATE
  SET version = excluded.version, state = excluded.state, expires_at = excluded.expires_at,
    reserved_until = 0
  WHERE l.version = ?::jsonb ->> excluded.version
  RETURNING encode(lock_key, 'hex') AS key`;

const upsertAndCall = (tables: Tables) => `
  WITH written AS (${upsert(tables)})
  SELECT written.key, (
    SELECT count(pg_notify(channel, id)) FROM json_to_recordset(?) AS call(key text, channel text, id text)
    WHERE call.key = written.key)
  FROM written`;

const callsOf = ({ key, calls }: RowChange) =>
  calls.map(({ session, id }) => ({ key, channel: channelOf(session), id }));

export const postgres: Dialect = {
  kind: 'postgres',
  quote: '"',
  clock: '(extract(epoch FROM statement_timestamp()) * 1000000)::bigint',
  hex: (column) => `encode(${column}, 'hex')`,
  joinKeys: (locks) => `LEFT JOIN ${locks} l ON l.lock_key = ANY(?::bytea[]) WHERE m.id = 1`,
  keyList: (keys) => `{${keys.map((key) => `"\\\\x${key}"`).join()}}`,
  orUpdate: (key, column) => `ON CONFLICT (${key}) DO UPDATE SET ${column} = excluded.${column}`,
  ddl,
  diagnose: diagnosePostgres,

  /** Statements sent together are one transaction. Without the lock, `IF NOT EXISTS` races. */
  createTables: (link, tables) =>
    link.query(
      ["SELECT pg_advisory_xact_lock(hashtext('nestjs-distributed-lock'))", ...ddl(tables)].join(
        ';',
      ),
    ),

  async write(database, tables, changes) {
    const records = changes.map(({ key, version, state, expiresAt, highestFloor }) => {
      return { key, version, state, expires_at: expiresAt, floor: highestFloor };
    });
    const expected = Object.fromEntries(
      changes.map(({ version, expected }) => [version, expected]),
    );
    const values = [JSON.stringify(records), JSON.stringify(expected)];
    // NOTIFY makes commits take turns, so it is left out unless someone waits.
    const calls = changes.flatMap(callsOf);
    const { rows } = await (calls.length > 0
      ? database.query(upsertAndCall(tables), [...values, JSON.stringify(calls)])
      : database.query(upsert(tables), values));
    return rows.map(([key]) => String(key));
  },

  remove: (database, { locks }, keys, cutoff) =>
    database.query(
      `DELETE FROM ${locks} WHERE lock_key = ANY(ARRAY(
        SELECT lock_key FROM ${locks} WHERE lock_key = ANY(?::bytea[]) AND expires_at < ?
        FOR UPDATE SKIP LOCKED))`,
      [postgres.keyList(keys), cutoff],
    ),

  classify(error) {
    const { severity, code = '' } = error as { severity?: string; code?: string };
    const isFromServer = severity !== undefined;
    if (!isFromServer || DROPPED.test(code)) return 'dropped';
    if (ROLLED_BACK.includes(code)) return 'rolled-back';
    if (code === LOCK_TIMEOUT) return 'contention';
    return code === NO_TABLE ? 'no-table' : 'other';
  },
};
