import type { ContenderName } from '../contenders.js';
import type { Kind, Load } from '../protocol.js';
import { besideBestPeer } from '../report/tables.js';
import { callersOf, HOT_KEY, type Comparison, type Suite } from './suite.js';

const PLAIN: ContenderName[] = ['verrou'];

/** No peer has these, so each is set against the fastest lock that comes nearest. */
const FEATURES: [Kind, string, ContenderName[]][] = [
  ['scope', 'Inside `scope`', PLAIN],
  ['namespace', '`namespace`', PLAIN],
  ['note', '`note`', PLAIN],
  ['thread', "`renew: 'thread'`", PLAIN],
  ['weight', '`weight: 2` of 4 permits', ['redis-semaphore']],
  ['mixed-modes', 'Three keys, one of them read', ['redlock']],
  ['ticket', '`transfer` and `adopt`, against a plain lock', PLAIN],
];

const rows = FEATURES.flatMap(([kind, title, peers]) =>
  [256, 1].map((callers): Comparison => ({
    id: `${kind}-${callers}`,
    title: `${title}, ${callersOf(callers)}`,
    store: 'redis',
    load: { kind, keys: 'fresh', callers },
    peers,
    rounds: 3,
  })),
);

const besideRelease = (id: string, title: string, load: Load): Comparison => ({
  id: `release-${id}`,
  title,
  store: 'redis',
  load,
  peers: ['released'],
  rounds: load.keys === 'one' ? 3 : 7,
  targets: [{ metric: 'throughput', versus: 'released', atLeast: 0.97 }],
});

export const features: Suite = { tables: [besideBestPeer], rows };

/** What the features cost a lock that uses none of them. */
export const regression: Suite = {
  tables: [besideBestPeer],
  rows: [
    ...[256, 16, 1].map((callers) =>
      besideRelease(`${callers}`, callersOf(callers), { keys: 'fresh', callers }),
    ),
    besideRelease('hot', 'One hot key', HOT_KEY),
    besideRelease('deadlocks', 'A hot key inside another lock, watched for deadlocks', {
      ...HOT_KEY,
      kind: 'two-levels',
    }),
  ],
};
