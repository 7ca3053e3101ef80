import ms from 'ms';
import { LockUsageError } from '../core/errors.js';
import type { HeldLock, LockHolder, LockWaiter } from '../contract/store.js';
import { table } from './terminal.js';

/** Quotes a key that could otherwise be mistaken for another. */
export function formatKey(key: string): string {
  return /[\p{C}\p{Z}"\\]/u.test(key) ? JSON.stringify(key) : key;
}

/** The reverse of quoting. A NUL, for one, cannot be passed as an argument in any other way. */
export function unquoteKey(text: string): string {
  try {
    const key: unknown = JSON.parse(text);
    if (typeof key === 'string') return key;
  } catch {
    // Refused below, like JSON that is not a string.
  }
  throw new LockUsageError(`--quoted takes a key as "list" prints it, such as '"a\\nb"'`);
}

const formatTime = (millis: number) => (Number.isFinite(millis) ? ms(Math.round(millis)) : '-');

const CLAIM_COLUMNS = ['MODE', 'HOST', 'PID', 'AGE', 'TIME LEFT', 'TOKEN'];

function claimCells({ mode, host, pid, age, timeLeft, token }: LockWaiter & Partial<LockHolder>) {
  return [mode, host, `${pid}`, formatTime(age), formatTime(timeLeft ?? NaN), `${token ?? '-'}`];
}

/** One row for each holder. */
export function formatLocks(locks: HeldLock[]): string[] {
  const rows = locks.flatMap(({ key, holders, waiters }) =>
    holders.map((holder) => [...claimCells(holder), `${waiters.length}`, formatKey(key)]),
  );
  // The key comes last, so that one long key does not widen every row.
  return table([[...CLAIM_COLUMNS, 'WAITERS', 'KEY'], ...rows]);
}

/** The holders, then the waiters in the order in which they will be served. */
export function formatClaims({ holders, waiters }: HeldLock): string[] {
  return table([
    ['STATE', ...CLAIM_COLUMNS],
    ...holders.map((holder) => ['holds', ...claimCells(holder)]),
    ...waiters.map((waiter) => ['waits', ...claimCells(waiter)]),
  ]);
}
