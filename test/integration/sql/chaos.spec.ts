import { runShortChaos } from '../../../chaos/run.js';
import { MYSQL, POSTGRES } from './databases.js';

it.each([POSTGRES, MYSQL])(
  '$name keeps its guarantees through chaos',
  async ({ start }) => {
    const server = await start();
    try {
      const report = await runShortChaos(server, { url: `${server.url}?cleanupAfter=1s` });
      expect(report.violations).toEqual([]);
    } finally {
      await server.stop();
    }
  },
  120_000,
);
