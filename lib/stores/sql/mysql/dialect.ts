import type { Dialect, RowChange } from '../dialect.js';
import { FORMAT, LONGEST_KEY } from '../layout.js';
import type { Tables } from '../layout.js';
import { unlessContended } from '../lock-table.js';
import { diagnoseMysql } from './diagnose.js';

/** Record changed, duplicate key, lock wait timeout and deadlock. */
const CONTENTION = [1020, 1062, 1205, 1213];
const NO_TABLE = 1146;
/** Shutdown, and MariaDB's and MySQL's notices of an ended connection. */
const DROPPED = [1053, 1927, 4031];

// Only binary columns keep "a", "A" and "a " apart.
const ddl = ({ locks, meta, pins }: Tables): string[] => [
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

// A scan, which the optimizer likes for small tables, would lock every row.
const BY_KEY = 'l FORCE INDEX (PRIMARY)';

const insert = ({ locks, meta }: Tables) => `
  INSERT INTO ${locks} (lock_key, version, state, expires_at)
  SELECT UNHEX(c.hex_key), c.version, c.state, c.expires_at FROM ${CHANGES}
  WHERE c.highest_floor >= (SELECT token_floor FROM ${meta} WHERE id = 1)`;

const update = ({ locks }: Tables) => `
  UPDATE ${CHANGES} STRAIGHT_JOIN ${locks} ${BY_KEY} ON l.lock_key = UNHEX(c.hex_key)
  SET l.version = c.version, l.state = c.state, l.expires_at = c.expires_at, l.reserved_until = 0
  WHERE l.version = c.expected`;

export const mysql: Dialect = {
  kind: 'mysql',
  quote: '`',
  clock: "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))",
  hex: (column) => `LOWER(HEX(${column}))`,
  joinKeys: (locks) =>
    `JOIN ${KEYS} LEFT JOIN ${locks} ${BY_KEY} ON l.lock_key = UNHEX(k.hex_key) WHERE m.id = 1`,
  keyList: (keys) => JSON.stringify(keys),
  ddl,
  diagnose: diagnoseMysql,

  async createTables(link, tables) {
    for (const statement of ddl(tables)) await link.query(statement);
  },

  /** An upsert's count cannot tell a new row from an unchanged one, so the two go separately. */
  async write(database, tables, changes) {
    const send = async (sql: string, part: RowChange[]) => {
      if (part.length === 0) return [];
      const records = part.map(({ key, expected, version, state, expiresAt, highestFloor }) => {
        return [key, expected, version, state, expiresAt, highestFloor];
      });
      const result = await unlessContended(database.query(sql, [JSON.stringify(records)]));
      return result?.affected === part.length ? part.map(({ key }) => key) : [];
    };
    const created = changes.filter(({ expected }) => expected === '');
    const replaced = changes.filter(({ expected }) => expected !== '');
    return (
      await Promise.all([send(insert(tables), created), send(update(tables), replaced)])
    ).flat();
  },

  remove: (database, { locks }, keys, cutoff) =>
    database.query(
      `DELETE l FROM ${KEYS} STRAIGHT_JOIN ${locks} ${BY_KEY} ON l.lock_key = UNHEX(k.hex_key)
      WHERE l.expires_at < ?`,
      [mysql.keyList(keys), cutoff],
    ),

  classify(error) {
    const { sqlState, errno = 0 } = error as { sqlState?: string; errno?: number };
    const isFromServer = sqlState !== undefined;
    if (!isFromServer || DROPPED.includes(errno)) return 'dropped';
    if (CONTENTION.includes(errno)) return 'contention';
    return errno === NO_TABLE ? 'no-table' : 'other';
  },
};
