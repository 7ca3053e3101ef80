import { describeFaults } from '../../support/fault-suite.js';
import { startMysql } from '../../support/servers/mysql.js';

describeFaults('MariaDB', { start: startMysql });
