import { LockUsageError } from '../../core/errors.js';
import { duration, invalid, oneOf, wholeNumber } from '../../core/validation.js';
import type { Duration } from '../../core/validation.js';
import type { StoreOptions } from '../../contract/store.js';
import { readGrace } from '../kit/cas/recovery.js';
import { COMMON_OPTIONS, mergeOptions, readCommonOptions } from '../kit/options.js';
import type { Dialect } from './dialect.js';
import { LONGEST_PREFIX, tablesOf } from './layout.js';
import type { TableOptions, Tables } from './layout.js';

export interface SqlStoreOptions extends StoreOptions, TableOptions {
  /**
   * `'row-lock'` also holds `SELECT ... FOR UPDATE` on a connection, so that a crash frees the
   * lock at once. So does a dropped connection. Default `'lease'`.
   */
  strategy?: 'lease' | 'row-lock';
  /** `false` leaves the tables to your migrations. Default `true`. */
  createTables?: boolean;
  /** How long the row of an unused key is kept, at least. Default 10 s. */
  cleanupAfter?: Duration;
  /** How long new, emptied or promoted tables keep their keys for earlier holders. Default 2 s. */
  restartGrace?: Duration;
  /** The most connections in the pool that the store makes from a URL. Default 5. */
  poolSize?: number;
}

export interface Settings extends Required<
  Omit<SqlStoreOptions, 'table' | 'cleanupAfter' | 'restartGrace'>
> {
  readonly tables: Tables;
  readonly cleanupAfter: number;
  readonly restartGrace: number;
}

const DEFAULT_POOL_SIZE = 5;

export const OPTION_NAMES = [
  ...COMMON_OPTIONS,
  'table',
  'strategy',
  'createTables',
  'cleanupAfter',
  'restartGrace',
  'poolSize',
] as const;

/** @param target The options in the store's URL, or else the size of the user's own pool. */
export function readSettings(
  dialect: Dialect,
  inCode: SqlStoreOptions,
  target: { options?: SqlStoreOptions; givenPoolSize?: number },
): Settings {
  const { givenPoolSize } = target;
  const options = mergeOptions(`${dialect.kind}Store`, OPTION_NAMES, inCode, target.options);
  const { prefix, tokenOffset } = readCommonOptions(options);
  if (Buffer.byteLength(prefix) > LONGEST_PREFIX) {
    throw invalid('prefix', `text of up to ${LONGEST_PREFIX} bytes`, prefix);
  }
  if (givenPoolSize !== undefined && options.poolSize !== undefined) {
    throw new LockUsageError('Option "poolSize" needs a URL: a pool of your own keeps its size');
  }
  const poolSize = givenPoolSize
    ? shareOf(givenPoolSize)
    : wholeNumber('poolSize', options.poolSize ?? DEFAULT_POOL_SIZE, 1);
  const strategy = oneOf('strategy', options.strategy ?? 'lease', ['lease', 'row-lock']);
  if (strategy === 'row-lock' && poolSize < 2) {
    throw new LockUsageError("Strategy 'row-lock' needs a pool of at least 2 connections");
  }
  return {
    prefix,
    poolSize,
    strategy,
    tables: tablesOf(dialect, options.table),
    tokenOffset,
    createTables: oneOf('createTables', options.createTables ?? true, [true, false]),
    cleanupAfter: duration('cleanupAfter', options.cleanupAfter ?? 10_000, { min: 100 }),
    restartGrace: readGrace(options.restartGrace),
  };
}

/** We use half of the app's pool at most, so that stalled lock tables do not stall the app. */
function shareOf(size: number): number {
  return size <= 2 ? size : Math.min(Math.ceil(size / 2), DEFAULT_POOL_SIZE);
}
