import type { Dialect } from '../dialect.js';
import { FORMAT, LONGEST_KEY } from '../layout.js';
import type { Tables } from '../layout.js';
import { PAGE_SIZE } from '../lock-table.js';
import { diagnoseMysql } from './diagnose.js';

/** Record changed, and deadlock. */
const ROLLED_BACK = [1020, 1213];
/** Duplicate key, lock wait timeout, and the subquery in `upsert`. */
const CONTENTION = [1062, 1205, 1242];
const NO_TABLE = 1146;
/** Shutdown, and MariaDB's and MySQL's notices of an ended connection. */
const DROPPED = [1053, 1927, 4031];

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
  `INSERT IGNORE INTO ${meta} (id, format, token_floor) VALUES (1, ${FORMAT}, 0)`,
];

// One JSON parameter carries a batch, so that one prepared statement serves every size.
const KEY = `VARCHAR(${2 * LONGEST_KEY}) CHARACTER SET ascii`;
const KEYS = `JSON_TABLE(?, '$[*]' COLUMNS (hex_key ${KEY} PATH '$')) k`;
const CHANGES = `JSON_TABLE(?, '$[*]' COLUMNS (
  hex_key ${KEY} PATH '$[0]',
  expected VARCHAR(32) CHARACTER SET ascii PATH '$[1]',
  version VARCHAR(32) CHARACTER SET ascii PATH '$[2]',
  state LONGTEXT CHARACTER SET ascii PATH '$[3]',
  expires_at BIGINT PATH '$[4]',
  highest_floor BIGINT PATH '$[5]')) c`;

/**
 * Counts 1 for a row that it adds, and 2 for one that it replaces. A row that it leaves alone may
 * count 1 too, so where one was to be added, it fails instead, on a subquery with two rows.
 */
const upsert = ({ locks, meta }: Tables) => {
  const replace = (column: string, value: string) =>
    `${column} = IF(${locks}.version = c.expected, ${value}, ${locks}.${column})`;
  return `
    INSERT INTO ${locks} (lock_key, version, state, expires_at)
    SELECT UNHEX(c.hex_key), c.version, c.state, c.expires_at FROM ${CHANGES}
    WHERE c.highest_floor >= (SELECT token_floor FROM ${meta} WHERE id = 1)
    ON DUPLICATE KEY UPDATE ${replace('state', 'c.state')},
      ${replace('expires_at', 'c.expires_at')}, ${replace('reserved_until', '0')},
      version = CASE c.expected
        WHEN ${locks}.version THEN c.version
        WHEN '' THEN (SELECT 1 UNION ALL SELECT 2)
        ELSE ${locks}.version END`;
};

export const mysql: Dialect = {
  kind: 'mysql',
  quote: '`',
  clock: "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))",
  hex: (column) => `LOWER(HEX(${column}))`,
  joinKeys: (locks) =>
    `JOIN ${KEYS} LEFT JOIN ${locks} l FORCE INDEX (PRIMARY) ON l.lock_key = UNHEX(k.hex_key) WHERE m.id = 1`,
  keyList: (keys) => JSON.stringify(keys),
  orUpdate: (_key, column) => `ON DUPLICATE KEY UPDATE ${column} = VALUES(${column})`,
  ddl,
  diagnose: diagnoseMysql,

  async createTables(link, tables) {
    for (const statement of ddl(tables)) await link.query(statement);
  },

  async write(database, tables, changes) {
    const records = changes.map(({ key, expected, version, state, expiresAt, highestFloor }) => {
      return [key, expected, version, state, expiresAt, highestFloor];
    });
    const { affected } = await database.query(upsert(tables), [JSON.stringify(records)]);
    const ifAllWon = changes.reduce((sum, { expected }) => sum + (expected === '' ? 1 : 2), 0);
    return affected === ifAllWon ? changes.map(({ key }) => key) : [];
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
