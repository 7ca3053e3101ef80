import { ReplayQueue } from './replay-queue.js';
import type { Primary, ServerIncarnation } from './primary.js';
import type { ClientSetup } from './config/setup.js';
import { isCluster } from './config/target.js';
import type { Template } from './config/target.js';
import { Ticker } from './connection/ticker.js';
import { ClusterTopology } from './topology/cluster-topology.js';
import { SingleTopology } from './topology/single-topology.js';
import type { SubscriberEvents } from './topology/subscriber.js';
import type { Topology } from './topology/topology.js';

/** A store's connections to one Redis deployment: a server, a Sentinel group or a Cluster. */
export class RedisClient {
  private readonly ticker: Ticker;
  private readonly topology: Topology;
  private readonly queues: ReplayQueue[] = [];

  constructor(template: Template, setup: ClientSetup, subscriber: SubscriberEvents) {
    const events = { ...subscriber, changed: () => this.queues.forEach((queue) => queue.review()) };
    this.ticker = new Ticker(setup.timeout);
    this.topology = isCluster(template)
      ? new ClusterTopology(template, setup, this.ticker, events)
      : new SingleTopology(template, setup, this.ticker, events);
  }

  /** @param onRoute Called before the first job on each connection. */
  openQueue(shardKey: string, onRoute: (incarnation: ServerIncarnation) => void): ReplayQueue {
    const queue = new ReplayQueue(shardKey, this.topology, this.ticker, onRoute);
    this.queues.push(queue);
    return queue;
  }

  primaryFor(shardKey: string): Primary | undefined {
    return this.topology.primaryFor(shardKey);
  }

  /** For a job that is asked for now. */
  deadline(): number {
    return this.ticker.deadline();
  }

  async close(): Promise<void> {
    await Promise.all(this.queues.map((queue) => queue.drain()));
    this.ticker.stop();
    this.topology.close();
    for (const queue of this.queues) queue.close();
  }
}
