import { REDIS_PEERS } from '../contenders.js';
import { everyContender } from '../report/tables.js';
import { HOT_KEY, HOT_KEY_TITLE, type Suite } from './suite.js';

export const headline: Suite = {
  tables: [everyContender],
  rows: [
    {
      id: 'redis-256',
      title: '256 callers, distinct keys',
      store: 'redis',
      load: { keys: 'fresh', callers: 256 },
      peers: [...REDIS_PEERS, 'floor'],
      targets: [
        { metric: 'throughput', versus: 'library', atLeast: 3 },
        { metric: 'throughput', versus: 'nest', atLeast: 4 },
      ],
    },
    {
      id: 'redis-16',
      title: '16 callers, distinct keys',
      store: 'redis',
      load: { keys: 'fresh', callers: 16 },
      peers: [...REDIS_PEERS, 'floor'],
      targets: [{ metric: 'throughput', versus: 'library', atLeast: 2 }],
    },
    {
      id: 'redis-1',
      title: '1 caller',
      store: 'redis',
      load: { keys: 'fresh', callers: 1 },
      peers: [...REDIS_PEERS, 'floor'],
      targets: [
        { metric: 'roundTrips', atMost: 2 },
        { metric: 'throughput', versus: 'library', atLeast: 0.85 },
      ],
    },
    {
      id: 're-entry',
      title: 'Re-entry',
      store: 'redis',
      load: { keys: 'one', callers: 1, nested: true },
      targets: [
        { metric: 'roundTrips', atMost: 0 },
        { metric: 'cycleTime', atMost: 3 },
      ],
    },
    {
      id: 'redis-hot',
      title: `Contention: ${HOT_KEY_TITLE}`,
      store: 'redis',
      load: HOT_KEY,
      peers: REDIS_PEERS,
      targets: [
        { metric: 'throughput', versus: 'peer', atLeast: 1.15 },
        { metric: 'p99', versus: 'peer', atMost: 0.2 },
      ],
    },
  ],
};
