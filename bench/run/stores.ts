import { HOST } from '../../test/support/ports.js';
import { startCluster } from '../../test/support/servers/cluster.js';
import { startMysql } from '../../test/support/servers/mysql.js';
import { startPostgres, type SqlServer } from '../../test/support/servers/postgres.js';
import { hasReplica, startRedis } from '../../test/support/servers/redis.js';
import { startRedlockNodes } from '../../test/support/servers/redlock.js';
import type { TestServer } from '../../test/support/servers/server.js';
import { startZookeeper } from '../../test/support/servers/zookeeper.js';
import { until } from '../../test/support/until.js';
import type { Endpoint } from '../protocol.js';
import { startSlowLink } from './slow-link.js';

export interface RunningStore {
  endpoint: Endpoint;
  /** The servers whose CPU time and commands are counted. */
  redisPorts: number[];
  version?: string;
  stop(): Promise<unknown>;
}

interface Store {
  label: string;
  start(): Promise<RunningStore>;
}

// A snapshot's fork would land in one contender's round.
const config = ['save ""'];

function onRedis(server: TestServer, topology: 'single' | 'cluster' | 'quorum'): RunningStore {
  const { url, ports } = server;
  return { endpoint: { url, redis: { topology, ports } }, redisPorts: ports, stop: server.stop };
}

async function withReplica(): Promise<RunningStore> {
  const primary = await startRedis({ config });
  const replica = await startRedis({ config: [...config, `replicaof ${HOST} ${primary.port}`] });
  await until(() => hasReplica(primary.nodes[0]!));
  return { ...onRedis(primary, 'single'), stop: () => replica.stop().then(primary.stop) };
}

async function behindSlowLink(): Promise<RunningStore> {
  const server = await startRedis({ config });
  const proxy = await startSlowLink(server.port);
  return {
    endpoint: {
      url: `redis://${HOST}:${proxy.port}`,
      redis: { topology: 'single', ports: [proxy.port] },
    },
    redisPorts: server.ports,
    stop: () => (proxy.stop(), server.stop()),
  };
}

async function onSql(
  start: typeof startPostgres | typeof startMysql,
  query = '',
): Promise<RunningStore> {
  // Room for the largest pool in each of four processes. Durability stays at its default.
  const server: SqlServer = await start({ settings: { max_connections: 400 } });
  const [row] = await server.query<{ version: string }>('SELECT version() AS version');
  const version = row!.version
    .replace(/^([\d.]+)-MariaDB/, 'MariaDB $1 ')
    .split(' ', 2)
    .join(' ');
  return { endpoint: { url: server.url + query }, redisPorts: [], version, stop: server.stop };
}

async function onZookeeper(): Promise<RunningStore> {
  const server = await startZookeeper();
  const version = `ZooKeeper ${/\d+\.\d+\.\d+/.exec(await server.command('srvr'))![0]}`;
  return { endpoint: { url: server.url }, redisPorts: [], version, stop: server.stop };
}

const inMemory: RunningStore = {
  endpoint: { url: 'memory://' },
  redisPorts: [],
  stop: () => Promise.resolve(),
};

const ROW_LOCK = '?strategy=row-lock';

const stores = {
  redis: { label: 'Redis', start: async () => onRedis(await startRedis({ config }), 'single') },
  'slow-link': { label: 'Redis over a slow link', start: behindSlowLink },
  replica: { label: 'Redis with a replica', start: withReplica },
  cluster: {
    label: 'Redis Cluster',
    start: async () => onRedis(await startCluster({ config, replicas: 0 }), 'cluster'),
  },
  redlock: {
    label: 'Redlock',
    start: async () => onRedis(await startRedlockNodes(3, { config }), 'quorum'),
  },
  zookeeper: { label: 'ZooKeeper', start: onZookeeper },
  postgres: { label: 'PostgreSQL', start: () => onSql(startPostgres) },
  'postgres-row-lock': {
    label: 'PostgreSQL, row-lock',
    start: () => onSql(startPostgres, ROW_LOCK),
  },
  mysql: { label: 'MariaDB', start: () => onSql(startMysql) },
  'mysql-row-lock': { label: 'MariaDB, row-lock', start: () => onSql(startMysql, ROW_LOCK) },
  memory: { label: 'Memory', start: () => Promise.resolve(inMemory) },
} satisfies Record<string, Store>;

export type StoreName = keyof typeof stores;

export const STORES: Record<StoreName, Store> = stores;

/** The stores that a user chooses from. */
export const STORE_NAMES = (Object.keys(stores) as StoreName[]).filter(
  (name) => name !== 'slow-link',
);
