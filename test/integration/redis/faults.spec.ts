import { describeFaults } from '../../support/fault-suite.js';
import { startRedis } from '../../support/servers/redis.js';

describeFaults('Redis', { start: () => startRedis(), restartGrace: true });
