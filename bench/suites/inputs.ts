import { REDIS_PEERS } from '../contenders.js';
import { besideBestPeer } from '../report/tables.js';
import { headline } from './headline.js';
import { callersOf, NO_SLOWER, type Comparison, type Suite } from './suite.js';

const versusPeers = (row: Omit<Comparison, 'store'> & Partial<Comparison>): Comparison => ({
  store: 'redis',
  peers: REDIS_PEERS,
  rounds: 3,
  targets: row.load.callers >= 16 ? [NO_SLOWER] : [],
  ...row,
});

/** Has the headline row's id, so that it runs once when both suites do. */
const asInHeadline = (callers: number): Comparison =>
  versusPeers({
    ...(headline.rows.find(({ id }) => id === `redis-${callers}`) as Comparison),
    title: callersOf(callers),
    rounds: 5,
    targets: callers >= 16 ? [NO_SLOWER] : [],
  });

const spread = (id: string, title: string, store: Comparison['store']): Comparison =>
  versusPeers({
    id,
    title,
    store,
    load: { keys: 'fresh', callers: 256, pause: 25, spread: true },
    // The pauses set the rate, so the contenders differ in their waits.
    targets: [{ metric: 'p50', versus: 'peer', atMost: 1 }],
  });

export const inputs: Suite = {
  tables: [besideBestPeer],
  rows: [
    ...[1, 16, 256].map(asInHeadline),
    versusPeers({
      id: 'redis-4096',
      title: callersOf(4096),
      load: { keys: 'fresh', callers: 4096 },
    }),
    versusPeers({
      id: 'long-keys',
      title: '1,000-byte keys, 256 callers',
      load: { keys: 'fresh', callers: 256, keyBytes: 1000 },
    }),
    spread('spread', 'Arrivals spread over time: 256 callers, each pausing 0 to 50 ms', 'redis'),
    spread('spread-slow-link', 'The same arrivals, on a link with 1 ms of delay', 'slow-link'),
    versusPeers({
      id: 'zipf',
      title: 'Zipf-distributed keys, 256 callers',
      load: { keys: 'zipf', callers: 256 },
      duration: 800,
    }),
    ...[256, 16].map((callers) =>
      versusPeers({
        id: `slow-link-${callers}`,
        title: `A link with 1 ms of delay each way, ${callersOf(callers)}`,
        store: 'slow-link',
        load: { keys: 'fresh', callers },
      }),
    ),
  ],
};
