import { runShortChaos } from '../../../chaos/run.js';
import { startCluster } from '../../support/servers/cluster.js';
import { startSentinel } from '../../support/servers/sentinel.js';
import { afterTest, redis } from './fixture.js';

const stopped = (start) => async () => afterTest(await start(), (server) => server.stop());
const sentinel = stopped(startSentinel);
const cluster = stopped(() => startCluster({ primaries: 6 }));

it.each([
  ['one server', redis, { serverFaults: ['cache-pressure', 'flush', 'restart'] }],
  ['one server, where short faults cost no lock', redis, { shortFaults: true }],
  ['Sentinel', sentinel, { serverFaults: ['replica-lag', 'replica-resync', 'failover'] }],
  ['a Cluster of six primaries', cluster, { serverFaults: ['replica-loss', 'failover'] }],
])(
  'keeps its guarantees through chaos on %s',
  async (_, start, options) => {
    const report = await runShortChaos(await start(), options);
    expect(report.violations).toEqual([]);
  },
  180_000,
);
