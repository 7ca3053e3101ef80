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

type Party = LockWaiter & Partial<LockHolder>;

function claimCells({ mode, permits, weight = 1, host, pid, age, timeLeft, token }: Party) {
  const share = permits ? `${weight} of ${permits}` : mode;
  return [share, host, `${pid}`, formatTime(age), formatTime(timeLeft ?? NaN), `${token ?? '-'}`];
}

const OPTIONAL_COLUMNS: Record<string, (party: Party) => string | undefined> = {
  'WAITS FOR': ({ waitingFor }) => waitingFor?.map(formatKey).join(' '),
  NOTE: ({ note }) => note && JSON.stringify(note),
};

/** The columns that at least one of the parties has something for. */
function optionalColumns(parties: Party[]) {
  const used = Object.entries(OPTIONAL_COLUMNS).filter(([, cell]) => parties.some(cell));
  return {
    titles: used.map(([title]) => title),
    cells: (party: Party) => used.map(([, cell]) => cell(party) ?? '-'),
  };
}

/** One row for each holder. */
export function formatLocks(locks: HeldLock[]): string[] {
  const { titles, cells } = optionalColumns(locks.flatMap(({ holders }) => holders));
  const rows = locks.flatMap(({ key, holders, waiters }) =>
    holders.map((holder) => [
      ...claimCells(holder),
      `${waiters.length}`,
      ...cells(holder),
      formatKey(key),
    ]),
  );
  // The key comes last, so that one long key does not widen every row.
  return table([[...CLAIM_COLUMNS, 'WAITERS', ...titles, 'KEY'], ...rows]);
}

/** The holders, then the waiters in the order in which they will be served. */
export function formatClaims({ holders, waiters }: HeldLock): string[] {
  const { titles, cells } = optionalColumns([...holders, ...waiters]);
  return table([
    ['STATE', ...CLAIM_COLUMNS, ...titles],
    ...holders.map((holder) => ['holds', ...claimCells(holder), ...cells(holder)]),
    ...waiters.map((waiter) => ['waits', ...claimCells(waiter), ...cells(waiter)]),
  ]);
}
