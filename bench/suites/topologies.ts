import { CLUSTER_PEERS, QUORUM_PEERS, REDIS_PEERS } from '../contenders.js';
import { besideBestPeer } from '../report/tables.js';
import { callersOf, NO_SLOWER, type Row, type Suite } from './suite.js';

export const topologies: Suite = {
  tables: [besideBestPeer],
  rows: [
    {
      id: 'cluster-256',
      title: 'Cluster of three primaries, 256 callers',
      store: 'cluster',
      load: { keys: 'fresh', callers: 256 },
      peers: CLUSTER_PEERS,
      targets: [{ metric: 'throughput', versus: 'peer', atLeast: 1.5 }],
    },
    {
      id: 'replica-256',
      title: 'A replica acknowledges each of our grants and none of the peers’, 256 callers',
      store: 'replica',
      load: { keys: 'fresh', callers: 256 },
      peers: REDIS_PEERS,
      targets: [NO_SLOWER],
    },
    ...[256, 16].map((callers): Row => ({
      id: `redlock-${callers}`,
      title: `Redlock on three servers, ${callersOf(callers)}`,
      store: 'redlock',
      load: { keys: 'fresh', callers },
      peers: QUORUM_PEERS,
      targets: [{ metric: 'throughput', versus: 'redlock', atLeast: 0.9 }],
    })),
  ],
};
