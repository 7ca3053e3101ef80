import { describeFaults } from '../../support/fault-suite.js';
import { startZookeeper } from '../../support/servers/zookeeper.js';

const sessionTimeout = 3000;

describeFaults('ZooKeeper', {
  start: () => startZookeeper(),
  url: (server) => `${server.url}?sessionTimeout=${sessionTimeout}`,
  sessionTimeout,
});
