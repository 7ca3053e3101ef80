import { addresses, HOST } from '../ports.js';
import { until } from '../until.js';
import {
  credentials,
  hasReplica,
  type RedisNode,
  type RedisServerOptions,
  startRedisNode,
} from './redis.js';
import { serverOf, type TestServer, times } from './server.js';

export interface ClusterOptions extends Omit<RedisServerOptions, 'tls'> {
  /** Default 3. */
  primaries?: number;
  /** Replicas for each primary. */
  replicas?: 0 | 1;
  /** How many ms of silence make the cluster give a node up. */
  nodeTimeout?: number;
}

export interface ClusterServer extends TestServer {
  /** The first primaries, then their replicas in the same order. */
  readonly nodes: RedisNode[];
  primaries(): Promise<RedisNode[]>;
  /** The primary that serves this Redis key. */
  primaryOf(key: string): Promise<RedisNode>;
  replicaOf(primary: RedisNode): RedisNode;
  /** Resolves when all nodes agree on the layout and every replica is in sync. */
  settled(): Promise<void>;
  /** Crashes a primary, and resolves it once its replica serves its slots. */
  failover(primary?: RedisNode): Promise<RedisNode>;
}

type SlotRange = [first: number, last: number, ...nodes: [host: string, port: number][]];

const SLOTS = 16_384;
const PATIENCE = { timeout: 45_000, interval: 100 };

export async function startCluster(options: ClusterOptions = {}): Promise<ClusterServer> {
  const { primaries: shards = 3, replicas = 1, nodeTimeout = 2000 } = options;
  const config = [
    `cluster-node-timeout ${nodeTimeout}`,
    'cluster-allow-replica-migration no',
    // Nodes learn that a replica is usable from its offset, which only traffic moves.
    'repl-ping-replica-period 1',
    ...(options.config ?? []),
  ];
  const nodes = await times(shards * (1 + replicas), () =>
    startRedisNode({ ...options, config }, 'cluster'),
  );
  await form(nodes, shards);

  const live = () => nodes.filter(({ running }) => running);
  const slotsSeenBy = (node: RedisNode) => node.call<SlotRange[]>('CLUSTER', 'SLOTS');
  const ownerOf = (range: SlotRange) => nodes.find(({ port }) => port === range[2]![1])!;
  const primaries = async (seenBy = live()[0]!) => [
    ...new Set((await slotsSeenBy(seenBy)).map(ownerOf)),
  ];
  const replicaOf = (primary: RedisNode) =>
    nodes[(nodes.indexOf(primary) + shards) % (2 * shards)]!;
  const isUp = async (node: RedisNode) =>
    (await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok') &&
    (await primaries(node)).every(({ running }) => running);
  const knowsReplicas = async (node: RedisNode) =>
    (await slotsSeenBy(node)).every(({ length }) => length === 3 + replicas);
  const settled = async () => {
    const isSettled = async () =>
      (replicas === 0 || (await all(await primaries(), hasReplica))) &&
      (await all(nodes, isUp)) &&
      all(nodes, knowsReplicas);
    await until(isSettled, PATIENCE);
  };
  await settled();

  return {
    ...serverOf(`redis+cluster://${credentials(options)}${addresses(nodes)}`, nodes),
    nodes,
    primaries,
    replicaOf,
    settled,
    async primaryOf(key) {
      const slot = await live()[0]!.call<number>('CLUSTER', 'KEYSLOT', key);
      const ranges = await slotsSeenBy(live()[0]!);
      return ownerOf(ranges.find(([first, last]) => first <= slot && slot <= last)!);
    },
    async failover(primary) {
      const old = primary ?? (await primaries())[0]!;
      await old.kill();
      await until(() => all(live(), isUp), PATIENCE);
      return old;
    },
  };
}

const all = async (nodes: RedisNode[], test: (node: RedisNode) => Promise<boolean>) =>
  (await Promise.all(nodes.map(test))).every(Boolean);

async function form(nodes: RedisNode[], shards: number): Promise<void> {
  const boundary = (index: number) => Math.round((index * SLOTS) / shards);
  for (const [index, node] of nodes.entries()) {
    await node.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    if (index < shards) {
      await node.call('CLUSTER', 'ADDSLOTSRANGE', boundary(index), boundary(index + 1) - 1);
    }
  }
  for (const [index, node] of nodes.entries()) {
    const busPort = /@(\d+)\S* myself/.exec(await node.call('CLUSTER', 'NODES'))![1]!;
    for (const other of nodes.slice(0, index)) {
      await other.call('CLUSTER', 'MEET', HOST, node.port, busPort);
    }
  }
  for (const [index, replica] of nodes.slice(shards).entries()) {
    const primaryId = await nodes[index]!.call('CLUSTER', 'MYID');
    await until(() => replica.call('CLUSTER', 'REPLICATE', primaryId));
  }
}
