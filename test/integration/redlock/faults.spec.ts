import { describeFaults } from '../../support/fault-suite.js';
import { startRedlockNodes } from '../../support/servers/redlock.js';

describeFaults('redlock', {
  start: () => startRedlockNodes(),
  fencing: false,
  queue: false,
  restartGrace: true,
});
