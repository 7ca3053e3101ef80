import { runShortChaos } from '../../../chaos/run.js';
import { startCluster } from '../../support/servers/cluster.js';
import { startSentinel } from '../../support/servers/sentinel.js';
import { afterTest, redis } from './fixture.js';

it.each([
  ['one server', redis],
  ['Sentinel', async () => afterTest(await startSentinel(), (server) => server.stop())],
  ['Cluster', async () => afterTest(await startCluster(), (server) => server.stop())],
])(
  'keeps its guarantees through chaos on %s',
  async (_, start) => {
    const report = await runShortChaos(await start());
    expect(report.violations).toEqual([]);
  },
  180_000,
);
