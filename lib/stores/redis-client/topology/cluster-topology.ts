import type { Cluster, RedisOptions } from 'ioredis';
import type { Connection } from '../connection/connection.js';
import { addressOf } from '../connection/dial.js';
import { isMoved } from '../errors.js';
import { Primary } from '../primary.js';
import { ClusterVerifier } from '../replication/cluster-verifier.js';
import type { ClientSetup } from '../config/setup.js';
import type { Ticker } from '../connection/ticker.js';
import { discoverCluster } from './discovery.js';
import type { ClusterMap } from './discovery.js';
import { subscribe } from './subscriber.js';
import type { Topology, TopologyEvents } from './topology.js';

const REFRESH_INTERVAL = 200;

const isSound = ({ incarnation, connection, replicas }: Primary): boolean =>
  incarnation !== undefined && !connection.isSilent && !replicas.isInDoubt;

/**
 * Commands go over connections of our own, since the redirections of ioredis would reorder them
 * and part a script from its WAIT.
 */
export class ClusterTopology implements Topology {
  fault?: unknown;
  private readonly byAddress = new Map<string, Primary>();
  private readonly byShard = new Map<string, Primary>();
  /** The shards whose server has said, since the last map, that another one has them. */
  private readonly redirected = new Set<string>();
  private readonly closing = new AbortController();
  private subscriber?: { beside: Primary; connection: Connection | undefined };
  private map?: ClusterMap;
  private nextRefreshAt = 0;
  private isStale = false;

  constructor(
    private readonly template: Cluster,
    private readonly setup: ClientSetup,
    private readonly ticker: Ticker,
    private readonly events: TopologyEvents,
  ) {
    ticker.listeners.add(() => {
      if (ticker.now() < this.nextRefreshAt) return;
      if (this.isStale || !setup.shardKeys.every(this.isHealthy)) void this.refresh();
    });
    void this.refresh();
  }

  primaryFor(shardKey: string): Primary | undefined {
    return this.byShard.get(shardKey);
  }

  markStale(shardKey: string, refusal: unknown): void {
    this.isStale = true;
    if (isMoved(refusal)) this.redirected.add(shardKey);
  }

  close(): void {
    this.closing.abort();
    this.subscriber?.connection?.close();
    for (const primary of this.byAddress.values()) primary.close();
  }

  private readonly isHealthy = (shardKey: string): boolean => {
    const primary = this.byShard.get(shardKey);
    return primary !== undefined && isSound(primary);
  };

  private async refresh(): Promise<void> {
    const { signal } = this.closing;
    const startedAt = this.ticker.now();
    // A node that hangs would hold the answer up, and one that was replaced may not know it.
    const seeds = (this.fault ? [] : (this.map?.nodes ?? [])).filter((node) => {
      const primary = this.byAddress.get(addressOf(node));
      return !primary || isSound(primary);
    });
    this.nextRefreshAt = Infinity;
    try {
      this.map = await discoverCluster(this.template, seeds, this.setup, signal);
      if (!signal.aborted) this.adopt(this.map);
      this.fault = undefined;
    } catch (error) {
      this.fault = error;
    }
    this.nextRefreshAt = startedAt + REFRESH_INTERVAL;
    if (!signal.aborted) this.events.changed();
  }

  private adopt(map: ClusterMap): void {
    // The node that answered may be behind, so a primary that works is kept until it turns us away.
    const open = this.setup.shardKeys.filter((key) => this.isStale || !this.isHealthy(key));
    this.isStale = false;
    for (const shardKey of open) {
      const node = map.primaryOf(shardKey);
      if (node) this.assign(shardKey, this.primaryAt(node));
    }
    const serving = new Set(this.byShard.values());
    for (const [address, primary] of this.byAddress) {
      if (serving.has(primary)) continue;
      primary.close();
      this.byAddress.delete(address);
    }
    this.placeSubscriber([...serving]);
  }

  private assign(shardKey: string, primary: Primary): void {
    // The address is right and the server is not: the name or proxy led elsewhere when we connected.
    if (this.redirected.delete(shardKey) && primary === this.byShard.get(shardKey)) {
      primary.connection.drop(new Error('The address of a Cluster node leads to another node'));
    }
    this.byShard.set(shardKey, primary);
  }

  private primaryAt(node: RedisOptions): Primary {
    const { setup } = this;
    const primary: Primary =
      this.byAddress.get(addressOf(node)) ??
      new Primary(node, setup, this.ticker, {
        verifier: new ClusterVerifier(() => this.map!.primaries, setup),
        isClustered: true,
        shardKey: () => setup.shardKeys.find((key) => this.byShard.get(key) === primary)!,
        changed: () => this.events.changed(),
      });
    this.byAddress.set(addressOf(node), primary);
    return primary;
  }

  /** Every node hears every message, so any live one will do. */
  private placeSubscriber(serving: Primary[]): void {
    const live = serving.filter(({ incarnation }) => incarnation);
    const candidates = live.length > 0 ? live : serving;
    const [beside] = candidates;
    if (!beside || (this.subscriber && candidates.includes(this.subscriber.beside))) return;
    this.subscriber?.connection?.close();
    const { options } = beside.connection.client;
    this.subscriber = {
      beside,
      connection: subscribe(options, this.setup, this.ticker, this.events),
    };
  }
}
