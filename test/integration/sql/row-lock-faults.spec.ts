import { describeFaults } from '../../support/fault-suite.js';
import { startPostgres } from '../../support/servers/postgres.js';

describeFaults("PostgreSQL with strategy 'row-lock'", {
  start: startPostgres,
  url: (server) => `${server.url}?strategy=row-lock`,
  sessionTimeout: Infinity,
});
