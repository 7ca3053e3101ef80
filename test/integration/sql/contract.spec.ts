import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { startMysql } from '../../support/servers/mysql.js';
import { startPgBouncer } from '../../support/servers/pgbouncer.js';
import { startPostgres } from '../../support/servers/postgres.js';
import type { TestServer } from '../../support/servers/server.js';

describe.each([
  ['PostgreSQL', startPostgres, ['lease', 'row-lock']],
  ['PgBouncer in transaction mode', startPgBouncer, ['lease']],
  ['MariaDB', startMysql, ['lease', 'row-lock']],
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
