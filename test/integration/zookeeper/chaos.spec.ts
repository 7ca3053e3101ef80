import { runShortChaos } from '../../../chaos/run.js';
import { useZookeeper } from './fixture.js';

const zk = useZookeeper({ nodes: 3 });

it('keeps its guarantees through chaos on an ensemble', async () => {
  const report = await runShortChaos(zk.server, { lease: 2500 });
  expect(report.violations).toEqual([]);
}, 120_000);
