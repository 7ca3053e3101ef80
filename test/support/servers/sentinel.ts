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

export interface SentinelOptions extends Omit<RedisServerOptions, 'tls'> {
  /** How many ms of silence make the sentinels give the primary up. */
  downAfter?: number;
}

export interface SentinelServer extends TestServer {
  readonly masterName: string;
  /** The two data nodes, then the sentinels. */
  readonly nodes: RedisNode[];
  readonly sentinels: RedisNode[];
  primary(): Promise<RedisNode>;
  replica(): Promise<RedisNode>;
  /** Resolves when the replica is in sync and every sentinel could fail over to it. */
  settled(): Promise<void>;
  /** Crashes the primary, and resolves it once all sentinels name the other node. */
  failover(): Promise<RedisNode>;
}

const masterName = 'main';

/** A primary, a replica and three sentinels. */
export async function startSentinel(options: SentinelOptions = {}): Promise<SentinelServer> {
  const { downAfter = 2000, config = [], flavour, password } = options;
  const first = await startRedisNode(options);
  const second = await startRedisNode({
    ...options,
    config: [...config, `replicaof ${HOST} ${first.port}`],
  });
  // A sentinel looks for replicas when it starts, and then only every 10 s.
  await until(() => hasReplica(first));
  const monitoring = [
    `sentinel monitor ${masterName} ${HOST} ${first.port} 2`,
    `sentinel down-after-milliseconds ${masterName} ${downAfter}`,
    `sentinel failover-timeout ${masterName} 3000`,
    ...(password ? [`sentinel auth-pass ${masterName} ${JSON.stringify(password)}`] : []),
  ];
  const sentinels = await times(3, () =>
    startRedisNode({ flavour, config: monitoring }, 'sentinel'),
  );

  // Sentinels would otherwise take up to 20 s to notice each other and a node that has come back.
  const hurry = (sentinel: RedisNode) =>
    sentinel.call('SENTINEL', 'DEBUG', 'INFO-PERIOD', 1000, 'PUBLISH-PERIOD', 400);
  const ask = <Reply>(question: string) =>
    Promise.all(
      sentinels
        .filter(({ running }) => running)
        .map((sentinel) => sentinel.call<Reply>('SENTINEL', question, masterName)),
    );
  const agreedPrimary = async () => {
    const answers = await ask<string[]>('GET-MASTER-ADDR-BY-NAME');
    return [first, second].find((node) => answers.every(([, port]) => Number(port) === node.port));
  };
  const primary = () => until(agreedPrimary);
  const settled = async () => {
    await Promise.all(sentinels.filter(({ running }) => running).map(hurry));
    const isSettled = async () => {
      const replicas = await ask<unknown>('REPLICAS');
      const peers = await ask<unknown[]>('SENTINELS');
      return (
        peers.every(({ length }) => length === 2) &&
        replicas.every((view) => /"flags"."slave".*link-status"."ok"/.test(JSON.stringify(view))) &&
        hasReplica(await primary())
      );
    };
    await until(isSettled, { timeout: 45_000, interval: 100 });
  };
  await settled();

  const nodes = [first, second, ...sentinels];
  const url = `redis+sentinel://${credentials(options)}${addresses(sentinels)}/${masterName}`;
  return {
    ...serverOf(url, nodes),
    masterName,
    nodes,
    sentinels,
    primary,
    replica: async () => ((await primary()) === first ? second : first),
    settled,
    async failover() {
      const old = await primary();
      await old.kill();
      await until(async () => (await primary()) !== old, { timeout: 45_000, interval: 100 });
      return old;
    },
  };
}
