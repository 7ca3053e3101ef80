import { runShortChaos } from '../../../chaos/run.js';
import { startRedlockNodes } from '../../support/servers/redlock.js';

it('keeps its guarantees through chaos on three servers', async () => {
  const server = await startRedlockNodes();
  try {
    const serverFaults = ['cache-pressure', 'flush', 'restart'];
    expect((await runShortChaos(server, { serverFaults })).violations).toEqual([]);
  } finally {
    await server.stop();
  }
}, 120_000);
