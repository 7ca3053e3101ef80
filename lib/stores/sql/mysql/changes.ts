import type { CasWrite } from '../../kit/cas/backend.js';
import type { Result } from '../connections/driver.js';
import type { Link } from '../connections/link.js';
import { LONGEST_KEY } from '../layout.js';

export const HEX_KEY = `VARCHAR(${2 * LONGEST_KEY}) CHARACTER SET ascii`;
const VERSION = 'VARCHAR(32) CHARACTER SET ascii';
const NUMBER = 'BIGINT';

type Column = readonly [type: string, valueOf: (write: CasWrite) => string | number];

/** What a statement can know of a write, as `c.<name>`. */
const COLUMNS = new Map<string, Column>([
  ['hex_key', [HEX_KEY, ({ key }) => key]],
  ['expected', [VERSION, ({ expected = '' }) => expected]],
  ['version', [VERSION, ({ version }) => version]],
  ['state', ['LONGTEXT CHARACTER SET ascii', ({ value }) => value]],
  ['expires_at', [NUMBER, ({ expiresAt }) => expiresAt]],
  ['now', [NUMBER, ({ assumes }) => assumes.now]],
  ['tolerance', [NUMBER, ({ assumes }) => assumes.tolerance ?? 0]],
  ['highest_floor', [NUMBER, ({ assumes }) => assumes.floor]],
  ['server', [NUMBER, ({ assumes }) => Number(assumes.server)]],
  ['epoch', [VERSION, ({ assumes }) => assumes.epoch ?? '']],
]);

const DEFINITIONS = [...COLUMNS].map(([name, [type]], at) => `${name} ${type} PATH '$[${at}]'`);
const TABLE = `JSON_TABLE(?, '$[*]' COLUMNS (${DEFINITIONS.join()})) c`;

/** Skips quoted names, which may hold anything. */
const COLUMN_NAME = /`[^`]*`|\bc\.(\w+)/g;

/**
 * Runs a statement on writes. One JSON parameter carries a batch, so that one prepared statement
 * serves every size. The server copies it to a table on disk, which costs more than a lone write
 * does, so the columns of that become parameters.
 *
 * @param sql Is given the table `c`, unless there is none.
 */
export function queryChanges(
  link: Link,
  sql: (table?: string) => string,
  writes: CasWrite[],
): Promise<Result> {
  if (writes.length > 1) {
    const rows = writes.map((write) => Array.from(COLUMNS.values(), ([, of]) => of(write)));
    return link.query(sql(TABLE), [JSON.stringify(rows)]);
  }
  const values: string[] = [];
  const text = sql().replace(COLUMN_NAME, (match, name: string) => {
    const [type, valueOf] = COLUMNS.get(name) ?? [];
    if (!valueOf) return match;
    values.push(String(valueOf(writes[0]!)));
    return type === NUMBER ? 'CAST(? AS SIGNED)' : 'CAST(? AS BINARY)';
  });
  return link.query(text, values);
}
