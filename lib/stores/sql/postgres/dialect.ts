import type { CasWrite } from '../../kit/cas/backend.js';
import type { Dialect, WriteStatement } from '../dialect.js';
import { EPOCH_ROW, FORMAT } from '../layout.js';
import type { Tables } from '../layout.js';
import { channelOf } from './notifications.js';
import { diagnosePostgres } from './diagnose.js';

/** Serialization failure, which can befall even a read, and deadlock. */
const ROLLED_BACK = ['40001', '40P01'];
const LOCK_TIMEOUT = '55P03';
const NO_TABLE = '42P01';
/** Connection faults, an ended backend, an idle transaction's timeout, and a reset session. */
const DROPPED = /^(08|57P|25P03|26000)/;

const micros = (time: string) => `(extract(epoch FROM ${time}) * 1000000)::bigint`;
const CLOCK = micros('statement_timestamp()');
const SERVER = micros('pg_postmaster_start_time()');

const insertMeta = ({ meta }: Pick<Tables, 'meta'>) =>
  `INSERT INTO ${meta} (id, format, token_floor) VALUES (1, ${FORMAT}, 0) ON CONFLICT DO NOTHING`;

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
  insertMeta({ meta }),
];

// A grant that a crash could undo is no grant, whatever the session prefers for its own data.
const DURABLY = `(SELECT CASE current_setting('synchronous_commit')
  WHEN 'off' THEN set_config('synchronous_commit', 'on', true) ELSE 'on' END) = 'on'`;

/** Whether the row `l` has the expected version, or else expired before a time that may be null. */
const isReplaceable = (expected: string, before: string) => `(l.version = ${expected}
  OR GREATEST(l.expires_at, l.reserved_until) < LEAST(coalesce(${before}, 0), ${CLOCK}))`;

// The first test of the row needs no lock on it, so a lost race mostly writes nothing to the log.
const upsert = ({ locks, meta }: Tables) => `
  INSERT INTO ${locks} AS l (lock_key, version, state, expires_at)
  SELECT decode(key, 'hex'), version, state, expires_at
  FROM json_to_recordset(?) AS c(key text, expected text, version text, state text,
    expires_at bigint, now bigint, tolerance bigint, floor bigint, server bigint, epoch text,
    replaces_before bigint)
  WHERE floor >= (SELECT token_floor FROM ${meta} WHERE id = 1 AND format = ${FORMAT})
    AND server = ${SERVER} AND (tolerance IS NULL OR abs(${CLOCK} - now) <= tolerance)
    AND (epoch IS NULL
      OR epoch = (SELECT version FROM ${locks} WHERE lock_key = decode('${EPOCH_ROW}', 'hex')))
    AND coalesce(
      (SELECT ${isReplaceable('c.expected', 'c.replaces_before')}
        FROM ${locks} l WHERE lock_key = decode(c.key, 'hex')),
      expected = '')
    AND ${DURABLY}
  ON CONFLICT (lock_key) DO UPDATE
  SET version = excluded.version, state = excluded.state, expires_at = excluded.expires_at,
    reserved_until = 0
  WHERE ${isReplaceable('?::jsonb ->> excluded.version', '(?::jsonb ->> excluded.version)::bigint')}
  RETURNING encode(lock_key, 'hex') AS key`;

const upsertAndNotify = (tables: Tables) => `
  WITH written AS (${upsert(tables)})
  SELECT written.key, (
    SELECT count(pg_notify(channel, id)) FROM json_to_recordset(?) AS n(key text, channel text, id text)
    WHERE n.key = written.key)
  FROM written`;

function changeOf({ key, expected = '', version, value: state, expiresAt, assumes }: CasWrite) {
  const { now, tolerance, floor, server, epoch } = assumes;
  const replaces_before = expected === '' && tolerance ? now : undefined;
  return {
    key,
    expected,
    version,
    state,
    expires_at: expiresAt,
    now,
    tolerance,
    floor,
    server,
    epoch,
    replaces_before,
  };
}

const write: WriteStatement = async (link, tables, writes) => {
  const changes = writes.map(changeOf);
  // The clause for a conflict sees only the new row, so it looks these up by version.
  const byVersion = (column: 'expected' | 'replaces_before') => {
    // V8 would make a new hidden class for each version in a plain object.
    const index = Object.create(null) as Record<string, unknown>;
    for (const change of changes) index[change.version] = change[column];
    return index;
  };
  const values: unknown[] = [changes, byVersion('expected'), byVersion('replaces_before')];
  const notifications = writes.flatMap(({ key, notify }) =>
    notify.map(({ session, id }) => ({ key, channel: channelOf(session), id })),
  );
  // NOTIFY makes commits take turns, so it is left out unless someone waits.
  if (notifications.length > 0) values.push(notifications);
  const sql = notifications.length > 0 ? upsertAndNotify(tables) : upsert(tables);
  const { rows } = await link.query(
    sql,
    values.map((value) => JSON.stringify(value)),
  );
  const written = new Set(rows.map(([key]) => String(key)));
  return ({ key }) => written.has(key);
};

export const postgres: Dialect = {
  kind: 'postgres',
  quote: '"',
  clock: CLOCK,
  server: SERVER,
  hex: (column) => `encode(${column}, 'hex')`,
  joinKeys: (locks) => `LEFT JOIN ${locks} l ON l.lock_key = ANY(?::bytea[]) WHERE m.id = 1`,
  keyList: (keys) => `{${keys.map((key) => `"\\\\x${key}"`).join()}}`,
  orUpdate: (key, column) => `ON CONFLICT (${key}) DO UPDATE SET ${column} = excluded.${column}`,
  ddl,
  insertMeta,
  statementFor: () => write,
  diagnose: diagnosePostgres,

  /** Statements sent together are one transaction. Without the lock, `IF NOT EXISTS` races. */
  createTables: (link, tables) =>
    link.query(
      ["SELECT pg_advisory_xact_lock(hashtext('nestjs-distributed-lock'))", ...ddl(tables)].join(
        ';',
      ),
    ),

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
