import { runShortChaos } from '../../../chaos/run.js';
import { startRedlockNodes } from '../../support/servers/redlock.js';

it('keeps its guarantees through chaos on three servers', async () => {
  const server = await startRedlockNodes();
  try {
    expect((await runShortChaos(server)).violations).toEqual([]);
  } finally {
    await server.stop();
  }
}, 120_000);
