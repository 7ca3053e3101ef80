import { ReplayQueue } from './replay-queue.js';
import type { Primary, ServerIncarnation } from './primary.js';
import type { ClientSetup } from './setup.js';
import { isCluster } from './target.js';
import type { Template } from './target.js';
import { ClusterTopology } from './topology/cluster-topology.js';
import { SingleTopology } from './topology/single-topology.js';
import type { SubscriberEvents } from './topology/subscriber.js';
import type { Topology } from './topology/topology.js';

/** A store's connections to one Redis deployment: a server, a Sentinel group or a Cluster. */
export class RedisClient {
  private readonly topology: Topology;
  private readonly queues: ReplayQueue[] = [];

  constructor(
    template: Template,
    private readonly setup: ClientSetup,
    subscriber: SubscriberEvents,
  ) {
    const events = { ...subscriber, changed: () => this.queues.forEach((queue) => queue.review()) };
    this.topology = isCluster(template)
      ? new ClusterTopology(template, setup, events)
      : new SingleTopology(template, setup, events);
  }

  /** @param onRoute Called before the first job on each connection. */
  openQueue(shardKey: string, onRoute: (incarnation: ServerIncarnation) => void): ReplayQueue {
    const queue = new ReplayQueue(shardKey, this.topology, onRoute);
    this.queues.push(queue);
    return queue;
  }

  primaryFor(shardKey: string): Primary | undefined {
    return this.topology.primaryFor(shardKey);
  }

  /** For a job that is asked for now. It precedes the engine's, so the error can name the cause. */
  deadline(): number {
    return performance.now() + 0.9 * this.setup.timeout;
  }

  close(): void {
    this.topology.close();
    for (const queue of this.queues) queue.close();
  }
}
