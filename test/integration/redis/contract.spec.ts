import { redisStore } from 'nestjs-distributed-lock/redis';
import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import { startCluster } from '../../support/servers/cluster.js';
import { startRedis } from '../../support/servers/redis.js';
import { startSentinel } from '../../support/servers/sentinel.js';
import type { TestServer } from '../../support/servers/server.js';

const topologies: Record<string, () => Promise<TestServer>> = {
  Redis: () => startRedis(),
  Valkey: () => startRedis({ flavour: 'valkey' }),
  // Nothing fails over here, however slow the machine is.
  Sentinel: () => startSentinel({ downAfter: 30_000 }),
  Cluster: () => startCluster({ nodeTimeout: 30_000 }),
};

describe.each(Object.entries(topologies))('on %s', (name, start) => {
  let server: TestServer;
  beforeAll(async () => (server = await start()), 120_000);
  afterAll(() => server?.stop());

  describeStoreContract(name, { createStore: () => redisStore(server.url) });
});
