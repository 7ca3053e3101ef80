import { startCluster } from '../test/support/servers/cluster.js';
import { startMysql } from '../test/support/servers/mysql.js';
import { startPostgres } from '../test/support/servers/postgres.js';
import { startRedis } from '../test/support/servers/redis.js';
import { startRedlockNodes } from '../test/support/servers/redlock.js';
import { startSentinel } from '../test/support/servers/sentinel.js';
import type { TestServer } from '../test/support/servers/server.js';
import { startZookeeper } from '../test/support/servers/zookeeper.js';
import { sleep } from '../test/support/until.js';
import type { Random } from './random.js';
import { LONG_LEASES } from './workload.js';

export const TOPOLOGIES = {
  redis: () => startRedis(),
  sentinel: () => startSentinel(),
  cluster: () => startCluster(),
  redlock: () => startRedlockNodes(),
  zookeeper: () => startZookeeper({ nodes: 3 }),
  postgres: () => startPostgres(),
  mysql: () => startMysql(),
} satisfies Record<string, () => Promise<TestServer>>;

export interface ServerFault {
  name: 'failover' | 'restart' | 'server-stop';
  /** The store's guarantee needs every holder to be reachable, so no other fault may run. */
  alone?: boolean;
  inflict(): Promise<void>;
}

/** Redis gives holders this long to reclaim their locks after a restart, with a margin. */
const RESTART_GRACE = 2500;

/** A session must end about when a lease would, or no pause would be long enough to lose it. */
export const urlFor = ({ url }: TestServer, lease: number): string =>
  url.startsWith('zookeeper:') ? `${url}?sessionTimeout=${lease}` : url;

/** What can happen to this server within what its store guarantees. */
export function serverFaults(server: TestServer, random: Random, lease: number): ServerFault[] {
  const isRedis = /^redis/.test(server.url);
  const isRedlock = server.url.startsWith('redlock:');

  const failover = async () => {
    await (await server.failover!()).restart();
    await server.settled?.();
  };
  const restart = async () => {
    const node = random.pick(server.nodes);
    await node.kill();
    // A quorum is safe only if a node that forgot its locks stays away until they have expired.
    if (isRedlock) await sleep(LONG_LEASES * lease);
    // Redis comes back empty or with an old snapshot. The others must find what they wrote.
    await node.restart({ keepData: !(isRedis || isRedlock) || random.pick([true, false]) });
    await Promise.all([server.settled?.(), isRedis && sleep(RESTART_GRACE)]);
  };
  const stop = async () => {
    const node = random.pick(server.nodes);
    node.freeze();
    await sleep(random.between(0.2 * lease, 2 * lease));
    node.thaw();
    await server.settled?.();
  };

  return [
    ...(server.failover ? [{ name: 'failover', inflict: failover } as const] : []),
    { name: 'restart', alone: isRedis, inflict: restart },
    { name: 'server-stop', inflict: stop },
  ];
}
