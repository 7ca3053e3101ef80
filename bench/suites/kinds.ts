import { REDIS_PEERS } from '../contenders.js';
import { besideBestPeer } from '../report/tables.js';
import type { Suite } from './suite.js';

export const kinds: Suite = {
  tables: [besideBestPeer],
  rows: [
    {
      id: 'semaphore',
      title: 'Semaphore, 256 callers, distinct keys',
      store: 'redis',
      load: { kind: 'semaphore', keys: 'fresh', callers: 256 },
      peers: ['redis-semaphore'],
      targets: [{ metric: 'throughput', versus: 'redis-semaphore', atLeast: 2 }],
    },
    {
      id: 'three-keys',
      title: 'Three keys a call, 256 callers, distinct keys',
      store: 'redis',
      load: { kind: 'three-key', keys: 'fresh', callers: 256 },
      peers: ['redlock', 'nest-redlock'],
      targets: [{ metric: 'throughput', versus: 'redlock', atLeast: 2 }],
    },
    {
      id: 'writers',
      title: 'Plain lock, one key, 256 callers, hold 1 ms',
      store: 'redis',
      load: { keys: 'one', callers: 256, hold: 1 },
      duration: 1000,
    },
    {
      id: 'readers',
      title: 'Read lock, one key, 256 callers, hold 1 ms',
      store: 'redis',
      load: { kind: 'read', keys: 'one', callers: 256, hold: 1 },
      duration: 1000,
      targets: [{ metric: 'throughput', versus: { row: 'writers' }, atLeast: 10 }],
    },
    {
      id: 'unfair',
      title: '`fair: false`, one key, 4 processes × 16 callers, empty work',
      store: 'redis',
      load: { kind: 'unfair', keys: 'one', processes: 4, callers: 16 },
      peers: REDIS_PEERS,
      duration: 1000,
      targets: [
        { metric: 'throughput', versus: 'peer', atLeast: 2 },
        { metric: 'longestWait', atMost: 250 },
      ],
    },
  ],
};
