import { Command } from 'ioredis';
import type { Cluster, ClusterNode, Redis } from 'ioredis';
import { Subscriber } from './subscriber.js';
import { bareSettings, onError, idleTimeoutFor } from '../connection.js';
import type { ClientSetup } from '../setup.js';
import { Primary } from '../primary.js';
import type { Topology, TopologyEvents } from './topology.js';
import { clusterVerifier } from '../replication/primary-verifiers.js';

const REFRESH_INTERVAL = 200;

const addressOf = ({ options }: Redis): string => `${options.host}:${options.port}`;

/**
 * ioredis finds the nodes, with the user's NAT, DNS and TLS settings. Commands go over links of our
 * own, since its redirections would reorder them and part a script from its WAIT.
 */
export class ClusterTopology implements Topology {
  fault?: unknown;
  private readonly byAddress = new Map<string, Primary>();
  private readonly byShard = new Map<string, Primary>();
  private readonly timer = setInterval(() => this.refreshIfStale(), REFRESH_INTERVAL);
  private readonly verifier = clusterVerifier(() =>
    [...this.byAddress.values()].map(({ connection }) => connection.client),
  );
  private subscriber?: { beside: Primary; box: Subscriber };
  /** Where to ask next. When empty, the user's own startup nodes. */
  private knownNodes: ClusterNode[] = [];
  private discovery?: Cluster;
  private stale = false;
  private closed = false;

  constructor(
    private readonly template: Cluster,
    private readonly setup: ClientSetup,
    private readonly events: TopologyEvents,
  ) {
    void this.refresh();
  }

  primaryFor(shardKey: string): Primary | undefined {
    return this.byShard.get(shardKey);
  }

  markStale(): void {
    this.stale = true;
  }

  close(): void {
    this.closed = true;
    clearInterval(this.timer);
    this.discovery?.disconnect();
    this.subscriber?.box.connection.close();
    for (const { connection } of this.byAddress.values()) connection.close();
  }

  private readonly isSound = (shardKey: string): boolean => {
    const primary = this.byShard.get(shardKey);
    return primary?.incarnation !== undefined && !primary.replicas.lacking;
  };

  private refreshIfStale(): void {
    if (this.discovery) return;
    if (this.stale || !this.setup.shardKeys.every(this.isSound)) void this.refresh();
  }

  private async refresh(): Promise<void> {
    const discovery = (this.discovery = discoveryClient(
      this.template,
      this.knownNodes,
      this.setup.timeout,
    ));
    let nodeFault: unknown;
    discovery.on('node error', (error) => (nodeFault = error));
    try {
      await discovery.connect();
      if (!this.closed) this.adopt(discovery);
      this.fault = undefined;
    } catch (error) {
      this.fault = nodeFault ?? error;
      this.knownNodes = [];
    }
    discovery.disconnect();
    this.discovery = undefined;
    if (!this.closed) this.events.changed();
  }

  private adopt(discovery: Cluster): void {
    const nodes = discovery.nodes();
    this.knownNodes = nodes.map(({ options: { host, port } }) => ({ host, port }));
    // The node that answered may be behind, so a primary that works is kept until it turns us away.
    const open = this.setup.shardKeys.filter((shardKey) => this.stale || !this.isSound(shardKey));
    this.stale = false;
    for (const shardKey of open) {
      const [address] = discovery.slots[new Command('get', [shardKey]).getSlot()] ?? [];
      const node = nodes.find((candidate) => addressOf(candidate) === address);
      if (node) this.byShard.set(shardKey, this.primaryAt(node));
    }
    const serving = new Set(this.byShard.values());
    for (const [address, primary] of this.byAddress) {
      if (serving.has(primary)) continue;
      primary.connection.close();
      this.byAddress.delete(address);
    }
    this.placeSubscriber([...serving]);
  }

  private primaryAt(node: Redis): Primary {
    const address = addressOf(node);
    const primary =
      this.byAddress.get(address) ??
      new Primary(node, this.setup, this.verifier, () => this.events.changed(), true);
    this.byAddress.set(address, primary);
    return primary;
  }

  /** Every node hears every message, so any live one will do. */
  private placeSubscriber(serving: Primary[]): void {
    const live = serving.filter(({ incarnation }) => incarnation);
    const candidates = live.length > 0 ? live : serving;
    const [beside] = candidates;
    if (!beside || (this.subscriber && candidates.includes(this.subscriber.beside))) return;
    this.subscriber?.box.connection.close();
    this.subscriber = {
      beside,
      box: new Subscriber(beside.connection.client, this.setup, this.events),
    };
  }
}

/** A client that is only asked for the cluster's layout, once. */
export function discoveryClient(template: Cluster, nodes: ClusterNode[], timeout: number): Cluster {
  const idleTimeout = idleTimeoutFor(timeout);
  const discovery = template.duplicate(nodes, {
    lazyConnect: true,
    enableReadyCheck: false,
    clusterRetryStrategy: () => null,
    slotsRefreshInterval: undefined,
    slotsRefreshTimeout: idleTimeout,
    shardedSubscribers: false,
    redisOptions: { ...template.options.redisOptions, ...bareSettings(idleTimeout) },
  });
  return discovery.on('error', () => undefined).on('+node', (node: Redis) => onError(node));
}
