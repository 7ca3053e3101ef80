import { distinctKeys, heldLocks, waiters } from '../experiments/scale.js';
import { allFigures } from '../report/tables.js';
import type { Row, Suite, Target } from './suite.js';

const NO_LONG_SCRIPT: Target = { metric: 'longestScript', atMost: 5 };

const counted = (count: number) => count.toLocaleString('en-US');

const holding = (count: number, seconds: number): Row => ({
  id: `held-${count}`,
  title: `${counted(count)} locks held by one process, ttl 3 s, for ${seconds} s`,
  store: 'redis',
  measure: heldLocks(count, seconds * 1000),
  targets: [
    { metric: 'lost', atMost: 0 },
    { metric: 'heapPerLock', atMost: 1000 },
    { metric: 'loopDelay', atMost: 50 },
    NO_LONG_SCRIPT,
  ],
});

function waiting(count: number, halfTimeOut: boolean): Row {
  const suffix = halfTimeOut ? '-timeouts' : '';
  const likeTheSmallest = { versus: { row: `waiters-100${suffix}` }, atMost: 1.5 };
  const growth: Target[] = [
    { metric: 'commandsPerGrant', ...likeTheSmallest },
    { metric: 'timePerGrant', ...likeTheSmallest },
  ];
  return {
    id: `waiters-${count}${suffix}`,
    title: `${counted(count)} waiters on one key from 4 processes${halfTimeOut ? ', half time out' : ''}`,
    store: 'redis',
    measure: waiters(count, halfTimeOut),
    targets: [...(count > 100 ? growth : []), NO_LONG_SCRIPT],
  };
}

const churning = (count: number): Row => ({
  id: `keys-${count}`,
  title: `${counted(count)} distinct keys, locked and released`,
  store: 'redis',
  measure: distinctKeys(count),
  // Flat: a leak of two bytes a key would break these bounds at a million keys.
  targets: [
    { metric: 'heapGrowth', atMost: 1000 },
    { metric: 'redisGrowth', atMost: 1000 },
    { metric: 'seriesGrowth', atMost: 0 },
    NO_LONG_SCRIPT,
  ],
});

export const scale: Suite = {
  tables: [allFigures],
  rows: [
    holding(10_000, 10),
    holding(100_000, 30),
    ...[false, true].flatMap((half) => [100, 1000, 10_000].map((count) => waiting(count, half))),
    churning(100_000),
    churning(1_000_000),
  ],
};
