import { describeFaults } from '../../support/fault-suite.js';
import { startPostgres } from '../../support/servers/postgres.js';

describeFaults('PostgreSQL', { start: startPostgres });
