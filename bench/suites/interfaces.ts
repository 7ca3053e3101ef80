import { REDIS_PEERS } from '../contenders.js';
import { besideBestPeer } from '../report/tables.js';
import { callersOf, NO_SLOWER, type Row, type Suite } from './suite.js';

const throughTheService = (callers: number): Row => ({
  id: `interfaces-${callers}`,
  title: callersOf(callers),
  store: 'redis',
  load: { keys: 'fresh', callers },
  ours: ['decorator', 'with-lock', 'acquire'],
  peers: REDIS_PEERS,
  rounds: 3,
  targets: callers >= 16 ? [NO_SLOWER] : [],
});

const overHttp = (callers: number): Row => ({
  id: `http-${callers}`,
  title: `The sample shop over HTTP, ${callersOf(callers)}`,
  store: 'redis',
  load: { keys: 'fresh', callers },
  ours: ['http-locked'],
  peers: ['http-unlocked'],
  rounds: 3,
});

export const interfaces: Suite = {
  tables: [besideBestPeer],
  rows: [...[256, 16, 1].map(throughTheService), ...[256, 16, 1].map(overHttp)],
};
