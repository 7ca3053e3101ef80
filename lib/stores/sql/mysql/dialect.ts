import type { Dialect, WriteStatement } from '../dialect.js';
import { EPOCH_ROW, FORMAT, LONGEST_KEY, PAGE_SIZE } from '../layout.js';
import type { Tables } from '../layout.js';
import { HEX_KEY, queryChanges } from './changes.js';
import { diagnoseMysql } from './diagnose.js';

/** Record changed, and deadlock. */
const ROLLED_BACK = [1020, 1213];
/** Duplicate key, lock wait timeout, and `FAIL`. */
const CONTENTION = [1062, 1205, 1242];
const NO_TABLE = 1146;
/** Shutdown, and MariaDB's and MySQL's notices of an ended connection. */
const DROPPED = [1053, 1927, 4031];

const CLOCK = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))";
/** Replication needs a different one on each server. */
const SERVER = '@@server_id';

const insertMeta = ({ meta }: Pick<Tables, 'meta'>) =>
  `INSERT IGNORE INTO ${meta} (id, format, token_floor) VALUES (1, ${FORMAT}, 0)`;

// Only binary columns keep "a", "A" and "a " apart.
const ddl = ({ locks, meta, pins, sessions }: Tables): string[] => [
  `CREATE TABLE IF NOT EXISTS ${locks} (
  lock_key VARBINARY(${LONGEST_KEY}) NOT NULL PRIMARY KEY,
  version VARBINARY(32) NOT NULL,
  state LONGBLOB NOT NULL,
  expires_at BIGINT NOT NULL,
  reserved_until BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
  `CREATE TABLE IF NOT EXISTS ${pins} (
  pin VARBINARY(32) NOT NULL PRIMARY KEY,
  created_at BIGINT NOT NULL
) ENGINE = InnoDB`,
  `CREATE TABLE IF NOT EXISTS ${sessions} (
  session_id VARBINARY(32) NOT NULL PRIMARY KEY,
  alive_until BIGINT NOT NULL
) ENGINE = InnoDB`,
  `CREATE TABLE IF NOT EXISTS ${meta} (
  id INT NOT NULL PRIMARY KEY CHECK (id = 1),
  format INT NOT NULL,
  token_floor BIGINT NOT NULL
) ENGINE = InnoDB`,
  insertMeta({ meta }),
];

const KEYS = `JSON_TABLE(?, '$[*]' COLUMNS (hex_key ${HEX_KEY} PATH '$')) k`;

// A replica runs the statements of a statement-based log again, as no user, and must agree. So
// the wrong server fails a statement, which keeps it out of the log.
const IS_SAME_SERVER = `(c.server = ${SERVER} OR USER() = '')`;

const assumed = ({ meta }: Tables) => `(c.tolerance = 0 OR ABS(${CLOCK} - c.now) <= c.tolerance)
  AND c.highest_floor >= (SELECT token_floor FROM ${meta} WHERE id = 1 AND format = ${FORMAT})`;

/** Rolls the statement back, since a value cannot have two rows. */
const FAIL = '(SELECT 1 UNION ALL SELECT 2)';

/** The count of rows cannot tell which were added, so the statement adds all or none. */
const insert =
  (onDuplicate: (locks: string) => string): WriteStatement =>
  async (link, tables, writes) => {
    const { locks } = tables;
    const sql = (changes = '(SELECT 1) c') => `
      INSERT INTO ${locks} (lock_key, version, state, expires_at)
      SELECT UNHEX(c.hex_key),
        IF(${IS_SAME_SERVER} AND ${assumed(tables)} AND (c.epoch = '' OR c.epoch = e.version),
          c.version, ${FAIL}),
        c.state, c.expires_at
      FROM ${changes} LEFT JOIN ${locks} e ON e.lock_key = x'${EPOCH_ROW}'
      ON DUPLICATE KEY UPDATE ${onDuplicate(locks)}`;
    await queryChanges(link, sql, writes);
    return () => true;
  };

// With this clause a duplicate is locked exclusively at once, where a shared lock could deadlock.
const insertNew = insert((locks) => `${locks}.version = ${FAIL}`);

// It is apart from `insertNew` so that the many wrong guesses on busy keys fail no other write.
const insertOverExpired = insert(
  (locks) => `
    ${locks}.version = IF(
      GREATEST(${locks}.expires_at, ${locks}.reserved_until) < LEAST(c.now, ${CLOCK}),
      VALUES(version), ${FAIL}),
    ${locks}.state = VALUES(state), ${locks}.expires_at = VALUES(expires_at)`,
);

/** A row that is gone stays gone. Its own version shows that the tables were not emptied. */
const update: WriteStatement = async (link, tables, writes) => {
  // Safe-update mode would refuse the scan of the changes. MariaDB and MySQL each read one comment.
  const sql = (changes?: string) => `
    /*M! SET STATEMENT sql_safe_updates = 0 FOR */
    UPDATE /*+ SET_VAR(sql_safe_updates = 0) */ ${changes ? `${changes} STRAIGHT_JOIN` : ''}
      ${tables.locks} l FORCE INDEX (PRIMARY)
    SET l.version = IF(${IS_SAME_SERVER}, c.version, ${FAIL}),
      l.state = c.state, l.expires_at = c.expires_at, l.reserved_until = 0
    WHERE l.lock_key = UNHEX(c.hex_key) AND l.version = c.expected AND ${assumed(tables)}`;
  const { affected } = await queryChanges(link, sql, writes);
  if (affected === 0 || affected === writes.length) return () => affected > 0;

  const versions = `SELECT l.version FROM ${tables.meta} m ${mysql.joinKeys(tables.locks)}`;
  const { rows } = await link.query(versions, [mysql.keyList(writes.map(({ key }) => key))]);
  const found = new Set(rows.map(([version]) => String(version)));
  // Otherwise someone has replaced one of those that were written.
  const foundAll = writes.filter(({ version }) => found.has(version)).length === affected;
  return ({ version }) => found.has(version) || (foundAll ? false : undefined);
};

export const mysql: Dialect = {
  kind: 'mysql',
  quote: '`',
  clock: CLOCK,
  server: SERVER,
  // LOWER does nothing to the text of a session whose character set is binary.
  hex: (column) => `LOWER(CONVERT(HEX(${column}) USING ascii))`,
  joinKeys: (locks) =>
    `JOIN ${KEYS} LEFT JOIN ${locks} l FORCE INDEX (PRIMARY) ON l.lock_key = UNHEX(k.hex_key) WHERE m.id = 1`,
  keyList: (keys) => JSON.stringify(keys),
  orUpdate: (_key, column) => `ON DUPLICATE KEY UPDATE ${column} = VALUES(${column})`,
  ddl,
  insertMeta,
  diagnose: diagnoseMysql,

  async createTables(link, tables) {
    for (const statement of ddl(tables)) await link.query(statement);
  },

  statementFor({ expected, assumes }) {
    if (expected !== undefined) return update;
    return assumes.tolerance ? insertOverExpired : insertNew;
  },

  // Only a limit lets this pass under sql_safe_updates, whatever plan the optimizer picks.
  remove: (database, { locks }, keys, cutoff) =>
    database.query(
      `DELETE FROM ${locks} WHERE lock_key BETWEEN UNHEX(?) AND UNHEX(?) AND expires_at < ?
      ORDER BY lock_key LIMIT ${PAGE_SIZE}`,
      [keys[0], keys.at(-1), cutoff],
    ),

  classify(error) {
    const { sqlState, errno = 0 } = error as { sqlState?: string; errno?: number };
    const isFromServer = sqlState !== undefined;
    if (!isFromServer || DROPPED.includes(errno)) return 'dropped';
    if (ROLLED_BACK.includes(errno)) return 'rolled-back';
    if (CONTENTION.includes(errno)) return 'contention';
    return errno === NO_TABLE ? 'no-table' : 'other';
  },
};
