import { startCluster } from '../test/support/servers/cluster.js';
import { startMysql } from '../test/support/servers/mysql.js';
import { startPostgres } from '../test/support/servers/postgres.js';
import { startRedis } from '../test/support/servers/redis.js';
import { startRedlockNodes } from '../test/support/servers/redlock.js';
import { startSentinel } from '../test/support/servers/sentinel.js';
import type { TestServer } from '../test/support/servers/server.js';
import { startZookeeper } from '../test/support/servers/zookeeper.js';

export const TOPOLOGIES = {
  redis: () => startRedis(),
  sentinel: () => startSentinel(),
  cluster: () => startCluster(),
  cluster6: () => startCluster({ primaries: 6 }),
  redlock: () => startRedlockNodes(),
  zookeeper: () => startZookeeper({ nodes: 3 }),
  postgres: () => startPostgres(),
  mysql: () => startMysql(),
} satisfies Record<string, () => Promise<TestServer>>;

/** A session must end about when a lease would, or no pause would be long enough to lose it. */
export const urlFor = ({ url }: TestServer, lease: number): string =>
  url.startsWith('zookeeper:') ? `${url}?sessionTimeout=${lease}` : url;
