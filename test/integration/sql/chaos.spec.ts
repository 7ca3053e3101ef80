import { runShortChaos } from '../../../chaos/run.js';
import { MYSQL, POSTGRES } from './databases.js';

// The two share their store, so each plays one of the two kinds of run.
it.each([
  { ...POSTGRES, shortFaults: false },
  { ...MYSQL, shortFaults: true },
])(
  '$name keeps its guarantees through chaos',
  async ({ start, shortFaults }) => {
    const server = await start();
    try {
      const report = await runShortChaos(server, {
        url: `${server.url}?cleanupAfter=1s`,
        shortFaults,
      });
      expect(report.violations).toEqual([]);
    } finally {
      await server.stop();
    }
  },
  120_000,
);
