import { Command } from 'ioredis';
import type { Cluster, ClusterNode, Redis, RedisOptions } from 'ioredis';
import {
  addressOf,
  bareSettings,
  fetchCredentials,
  idleTimeoutFor,
  onError,
  withClient,
} from '../connection/dial.js';
import type { ServerSetup } from '../config/setup.js';

/** A cluster's layout, as one of its nodes saw it. */
export interface ClusterMap {
  readonly nodes: Pick<RedisOptions, 'host' | 'port'>[];
  readonly primaries: RedisOptions[];
  primaryOf(key: string): RedisOptions | undefined;
}

/**
 * Has ioredis find the nodes, with the user's NAT, DNS and TLS settings.
 *
 * @param seeds Where to ask. When empty, the user's own startup nodes.
 */
export async function discoverCluster(
  template: Cluster,
  seeds: ClusterNode[],
  setup: ServerSetup,
  signal?: AbortSignal,
): Promise<ClusterMap> {
  const login = (await fetchCredentials(setup))?.login;
  signal?.throwIfAborted();
  const cluster = template.duplicate(seeds, {
    lazyConnect: true,
    enableReadyCheck: false,
    clusterRetryStrategy: () => null,
    slotsRefreshInterval: undefined,
    slotsRefreshTimeout: idleTimeoutFor(setup.timeout),
    shardedSubscribers: false,
    redisOptions: { ...template.options.redisOptions, ...login, ...bareSettings(setup.timeout) },
  });
  const disconnect = () => cluster.disconnect();
  let seed: RedisOptions | undefined;
  let cause: unknown;
  cluster.on('error', () => undefined).on('node error', (error) => (cause ??= error));
  cluster.on('+node', (node: Redis) => {
    seed ??= node.options;
    onError(node);
  });
  signal?.addEventListener('abort', disconnect);
  try {
    await cluster.connect();
    const primaries = cluster.nodes('master').map(({ options }) => options);
    const { slots } = cluster;
    return {
      nodes: cluster.nodes().map(({ options: { host, port } }) => ({ host, port })),
      primaries,
      primaryOf(key) {
        const address = slots[new Command('get', [key]).getSlot()]?.[0];
        return primaries.find((node) => addressOf(node) === address);
      },
    };
  } catch (error) {
    // ioredis hides why a socket failed, such as for its certificate. One of our own tells.
    const isHidden = (cause as Error | undefined)?.message === 'Connection is closed.';
    if (isHidden && !signal?.aborted) await withClient(seed!, setup, (client) => client.time());
    throw cause ?? error;
  } finally {
    signal?.removeEventListener('abort', disconnect);
    disconnect();
  }
}
