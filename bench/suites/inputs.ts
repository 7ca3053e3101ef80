import { REDIS_PEERS } from '../contenders.js';
import { besideBestPeer } from '../report/tables.js';
import { callersOf, NO_SLOWER, type Comparison, type Suite } from './suite.js';

const versusPeers = (row: Omit<Comparison, 'store'> & Partial<Comparison>): Comparison => ({
  store: 'redis',
  peers: REDIS_PEERS,
  rounds: 3,
  targets: row.load.callers >= 16 ? [NO_SLOWER] : [],
  ...row,
});

export const inputs: Suite = {
  tables: [besideBestPeer],
  rows: [
    versusPeers({
      id: 'redis-4096',
      title: callersOf(4096),
      load: { keys: 'fresh', callers: 4096 },
      targets: [{ ...NO_SLOWER, atLeast: 2 }],
    }),
    versusPeers({
      id: 'long-keys',
      title: '1,000-byte keys, 256 callers',
      load: { keys: 'fresh', callers: 256, keyBytes: 1000 },
    }),
    versusPeers({
      id: 'spread',
      title: 'Arrivals spread over time: 256 callers, each pausing 0 to 50 ms',
      load: { keys: 'fresh', callers: 256, pause: 25, spread: true },
      // The pauses set the rate, so the contenders differ in their waits.
      targets: [{ metric: 'p50', versus: 'peer', atMost: 1 }],
    }),
    versusPeers({
      id: 'zipf',
      title: 'Zipf-distributed keys, 256 callers',
      load: { keys: 'zipf', callers: 256 },
      duration: 800,
      targets: [{ ...NO_SLOWER, atLeast: 1.5 }],
    }),
    versusPeers({
      id: 'cold',
      title: 'The first 1.5 s of a new process, 256 callers',
      load: { keys: 'fresh', callers: 256, cold: true },
      peers: ['verrou', 'redis-semaphore'],
      duration: 1500,
    }),
  ],
};
