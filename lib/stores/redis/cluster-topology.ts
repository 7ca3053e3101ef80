import { Command } from 'ioredis';
import type { Cluster, ClusterNode, Redis } from 'ioredis';
import { Inbox } from './inbox.js';
import { bareSettings, onError, patienceFor } from './link.js';
import type { Setup } from './options.js';
import { Primary } from './primary.js';
import type { Topology, TopologyDuties } from './topology.js';
import { clusterWitness } from './witnesses.js';

const SURVEY_INTERVAL = 200;

const addressOf = ({ options }: Redis): string => `${options.host}:${options.port}`;

/**
 * ioredis finds the nodes, with the user's NAT, DNS and TLS settings. Commands go over links of our
 * own, since its redirections would reorder them and part a script from its WAIT.
 */
export class ClusterTopology implements Topology {
  fault?: unknown;
  private readonly byAddress = new Map<string, Primary>();
  private readonly byBase = new Map<string, Primary>();
  private readonly timer = setInterval(() => this.surveyIfInDoubt(), SURVEY_INTERVAL);
  private readonly witness = clusterWitness(() =>
    [...this.byAddress.values()].map(({ link }) => link.client),
  );
  private inbox?: { beside: Primary; box: Inbox };
  /** Where to ask next. When empty, the user's own startup nodes. */
  private knownNodes: ClusterNode[] = [];
  private scout?: Cluster;
  private doubted = false;
  private closed = false;

  constructor(
    private readonly template: Cluster,
    private readonly setup: Setup,
    private readonly duties: TopologyDuties,
  ) {
    void this.survey();
  }

  primaryFor(base: string): Primary | undefined {
    return this.byBase.get(base);
  }

  doubt(): void {
    this.doubted = true;
  }

  close(): void {
    this.closed = true;
    clearInterval(this.timer);
    this.scout?.disconnect();
    this.inbox?.box.link.close();
    for (const { link } of this.byAddress.values()) link.close();
  }

  private readonly isSound = (base: string): boolean => {
    const primary = this.byBase.get(base);
    return primary?.visit !== undefined && !primary.replicas.lacking;
  };

  private surveyIfInDoubt(): void {
    if (this.scout) return;
    if (this.doubted || !this.setup.layout.bases.every(this.isSound)) void this.survey();
  }

  private async survey(): Promise<void> {
    const scout = (this.scout = scoutFor(this.template, this.knownNodes, this.setup.timeout));
    let nodeFault: unknown;
    scout.on('node error', (error) => (nodeFault = error));
    try {
      await scout.connect();
      if (!this.closed) this.adopt(scout);
      this.fault = undefined;
    } catch (error) {
      this.fault = nodeFault ?? error;
      this.knownNodes = [];
    }
    scout.disconnect();
    this.scout = undefined;
    if (!this.closed) this.duties.changed();
  }

  private adopt(scout: Cluster): void {
    const nodes = scout.nodes();
    this.knownNodes = nodes.map(({ options: { host, port } }) => ({ host, port }));
    // The node that answered may be behind, so a primary that works is kept until it turns us away.
    const open = this.setup.layout.bases.filter((base) => this.doubted || !this.isSound(base));
    this.doubted = false;
    for (const base of open) {
      const [address] = scout.slots[new Command('get', [base]).getSlot()] ?? [];
      const node = nodes.find((candidate) => addressOf(candidate) === address);
      if (node) this.byBase.set(base, this.primaryAt(node));
    }
    const serving = new Set(this.byBase.values());
    for (const [address, primary] of this.byAddress) {
      if (serving.has(primary)) continue;
      primary.link.close();
      this.byAddress.delete(address);
    }
    this.placeInbox([...serving]);
  }

  private primaryAt(node: Redis): Primary {
    const address = addressOf(node);
    const primary =
      this.byAddress.get(address) ??
      new Primary(node, this.setup, this.witness, () => this.duties.changed());
    this.byAddress.set(address, primary);
    return primary;
  }

  /** Every node hears every message, so any live one will do. */
  private placeInbox(serving: Primary[]): void {
    const live = serving.filter(({ visit }) => visit);
    const candidates = live.length > 0 ? live : serving;
    const [beside] = candidates;
    if (!beside || (this.inbox && candidates.includes(this.inbox.beside))) return;
    this.inbox?.box.link.close();
    this.inbox = { beside, box: new Inbox(beside.link.client, this.setup, this.duties) };
  }
}

/** A client that is only asked for the cluster's layout, once. */
export function scoutFor(template: Cluster, nodes: ClusterNode[], timeout: number): Cluster {
  const patience = patienceFor(timeout);
  const scout = template.duplicate(nodes, {
    lazyConnect: true,
    enableReadyCheck: false,
    clusterRetryStrategy: () => null,
    slotsRefreshInterval: undefined,
    slotsRefreshTimeout: patience,
    shardedSubscribers: false,
    redisOptions: { ...template.options.redisOptions, ...bareSettings(patience) },
  });
  return scout.on('error', () => undefined).on('+node', (node: Redis) => onError(node));
}
