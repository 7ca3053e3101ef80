import { now } from '../../test/support/clock.js';
import type { ClusterServer } from '../../test/support/servers/cluster.js';
import type { RedisNode } from '../../test/support/servers/redis.js';
import type { SentinelServer } from '../../test/support/servers/sentinel.js';
import type { TestServer } from '../../test/support/servers/server.js';
import { sleep, until } from '../../test/support/until.js';
import type { Effect } from '../history.js';
import type { Random } from '../random.js';
import type { ServerFault } from './storm.js';

const EVICTION_POLICIES = ['lru', 'lfu', 'random']
  .flatMap((order) => [`volatile-${order}`, `allkeys-${order}`])
  .concat('volatile-ttl');

/** What befalls a Redis that also serves as a cache, and what befalls its replicas. */
export function redisFaults(server: TestServer, random: Random, scale: number): ServerFault[] {
  const isQuorum = server.url.startsWith('redlock:');
  const pickPrimary = async () => random.pick(await primariesOf(server));
  const length = () => random.between(scale, 2 * scale);
  const policies = random.shuffled(EVICTION_POLICIES);
  let turn = 0;

  const flush: ServerFault = {
    name: 'flush',
    losesData: true,
    async inflict(during) {
      const primary = await pickPrimary();
      await during(['data-loss'], () => primary.call('FLUSHALL'));
    },
  };
  const cachePressure: ServerFault = {
    name: 'cache-pressure',
    losesData: true,
    async inflict(during) {
      const [primary, policy] = [await pickPrimary(), policies[turn++ % policies.length]!];
      // A quorum's locks have to expire, so every policy can evict them.
      const isLossy = isQuorum || policy.startsWith('allkeys');
      const effects: Effect[] = isLossy ? ['data-loss', 'eviction'] : [];
      await during(effects, () => overfill(primary, policy, length()));
    },
  };
  if (!server.failover) return [flush, cachePressure];

  // While the primary is healthy, no call may notice these.
  const onReplica = (
    name: string,
    hit: (replica: RedisNode, primary: RedisNode) => Promise<void>,
  ) =>
    ({
      name,
      async inflict(during) {
        const primary = await pickPrimary();
        const replica = await replicaOf(server, primary);
        await during([], () => hit(replica, primary).then(() => server.settled!()));
      },
    }) satisfies ServerFault;
  return [
    onReplica('replica-lag', (replica) => lag(replica, random.pick([30, 150]), length())),
    onReplica('replica-resync', (replica, primary) => resync(replica, primary, 2 * length())),
    onReplica('replica-loss', async (replica) => {
      await replica.kill();
      await sleep(2 * length());
      await replica.restart();
    }),
    flush,
    cachePressure,
  ];
}

/** The primaries that have locks, since a Cluster may have more than the store uses. */
async function primariesOf(server: TestServer): Promise<RedisNode[]> {
  if ('primary' in server) return [await (server as SentinelServer).primary()];
  if (!('primaries' in server)) return server.nodes as RedisNode[];
  const primaries = await (server as ClusterServer).primaries();
  const names = await Promise.all(primaries.map((node) => node.call<string[]>('KEYS', '*lock*')));
  const inUse = primaries.filter((_, index) => names[index]!.length > 0);
  return inUse.length > 0 ? inUse : primaries;
}

const replicaOf = async (server: TestServer, primary: RedisNode) =>
  'replica' in server
    ? await (server as SentinelServer).replica()
    : (server as ClusterServer).replicaOf(primary);

const statistic = async (node: RedisNode, name: string) =>
  Number(RegExp(`^${name}:(\\d+)`, 'm').exec(await node.call('INFO'))![1]);

const FILL = `
for index = 1, ARGV[1] do
  redis.call('SET', KEYS[1] .. ARGV[2] .. ':' .. index, string.rep('x', 1000), 'PX', 60000)
end`;

/** Gives a function that adds cache entries of 1 kB, in a slot that `primary` serves. */
async function cacheOn(primary: RedisNode): Promise<(count: number) => Promise<unknown>> {
  let tag = 0;
  const fill = (count: number) => primary.call('EVAL', FILL, 1, `{${tag}}cache:`, count, now());
  await until(() => (tag++, fill(1).then(() => true)), { interval: 0 });
  return fill;
}

/** Keeps the server at its memory limit for `ms`, so that it evicts all the time. */
async function overfill(primary: RedisNode, policy: string, ms: number): Promise<void> {
  const fill = await cacheOn(primary);
  const evictedBefore = await statistic(primary, 'evicted_keys');
  // Room for the buffers of clients, so that there is always something to evict.
  await fill(4000);
  await primary.call('CONFIG', 'SET', 'maxmemory-policy', policy);
  // A cache has its limit before it is full. Redlock is not safe in the moment of the change.
  await primary.call('CONFIG', 'SET', 'maxmemory', '1gb');
  await sleep(100);
  await primary.call('CONFIG', 'SET', 'maxmemory', await statistic(primary, 'used_memory'));
  for (const end = now() + ms; now() < end; await sleep(40)) await fill(400);
  await primary.call('CONFIG', 'SET', 'maxmemory', 0);
  await primary.call('CONFIG', 'SET', 'maxmemory-policy', 'noeviction');
  if ((await statistic(primary, 'evicted_keys')) === evictedBefore) {
    throw new Error(`Cache pressure under ${policy} evicted nothing`);
  }
}

/** For `ms`, the replica answers only every `roundTrip` ms. */
async function lag({ pid }: RedisNode, roundTrip: number, ms: number): Promise<void> {
  for (const end = now() + ms; now() < end; await sleep(3)) {
    process.kill(pid!, 'SIGSTOP');
    await sleep(roundTrip);
    process.kill(pid!, 'SIGCONT');
  }
}

/** Makes the replica fall behind the primary's backlog, and then load a snapshot for about `ms`. */
async function resync(replica: RedisNode, primary: RedisNode, ms: number): Promise<void> {
  const fill = await cacheOn(primary);
  const entries = 3000;
  const syncsBefore = await statistic(primary, 'sync_full');
  const keys = entries + (await primary.call<number>('DBSIZE'));
  await replica.call('CONFIG', 'SET', 'key-load-delay', Math.ceil((1000 * ms) / keys));
  // It then answers LOADING as often as it would with a large data set.
  await replica.call('CONFIG', 'SET', 'loading-process-events-interval-bytes', 1024);
  replica.freeze();
  await primary.call('CLIENT', 'KILL', 'TYPE', 'replica');
  await fill(entries);
  replica.thaw();
  await until(async () => (await statistic(primary, 'sync_full')) > syncsBefore);
  const isInSync = async () => (await replica.call('INFO')).includes('master_link_status:up');
  await until(isInSync, { timeout: 60_000, interval: 100 });
  await replica.call('CONFIG', 'SET', 'key-load-delay', 0);
}
