import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { startPgBouncer } from '../../support/servers/pgbouncer.js';
import type { TestServer } from '../../support/servers/server.js';
import { MYSQL, POSTGRES, type Kind } from './databases.js';

const startQuick = ({ start, withoutFsync }: Kind) => start({ settings: withoutFsync });

describe.each([
  ['PostgreSQL', () => startQuick(POSTGRES), ['lease', 'row-lock']],
  ['PgBouncer in transaction mode', startPgBouncer, ['lease']],
  [MYSQL.name, () => startQuick(MYSQL), ['lease', 'row-lock']],
])('%s', (_, start, strategies) => {
  let server: TestServer;
  beforeAll(async () => {
    server = await start();
  });
  afterAll(() => server?.stop());

  for (const strategy of strategies) {
    describeStoreContract(strategy, {
      // Rows are cleaned up all through the run, which no case may notice.
      createStore: () => storeFromUrl(`${server.url}?strategy=${strategy}&cleanupAfter=1s`),
    });
  }
});
