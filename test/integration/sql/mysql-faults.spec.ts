import { describeFaults } from '../../support/fault-suite.js';
import { MYSQL_NAME, startMysql } from '../../support/servers/mysql.js';

describeFaults(MYSQL_NAME, { start: startMysql });
