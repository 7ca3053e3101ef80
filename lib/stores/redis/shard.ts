import { Batcher } from '../kit/batcher.js';
import type { Claim } from '../../contract/store.js';
import { Batch } from './batch.js';
import type { BatchSource, Outcome } from './batch.js';
import type { SubscriberEvents } from '../redis-client/topology/subscriber.js';
import type { ReplayQueue } from '../redis-client/replay-queue.js';
import type { Setup } from './options.js';
import type { ServerIncarnation } from '../redis-client/primary.js';
import type { Postscript, Replies, Request } from './protocol.js';
import type { RedisClient } from '../redis-client/client.js';

/** Keeps a script to about 2 ms when every request in it hands a lock over. */
const SCRIPT_SIZE = 64;

/** A backlog goes as a pipeline of scripts, or a slow network would limit the throughput. */
const PIPELINE_SIZE = 8 * SCRIPT_SIZE;

/** More may fly than overlap, or the tail of a burst would wait a round trip before it left. */
const LIMITS = { inFlight: 16, overlap: 4, size: PIPELINE_SIZE };

/** A cluster's shards already overlap with each other, and splitting makes their batches small. */
const CLUSTER_LIMITS = { inFlight: 2, overlap: 1, size: PIPELINE_SIZE };

/** The locks that share a base, and so a script call: all of them, or one hash tag's on Cluster. */
export class Shard implements BatchSource {
  readonly queue: ReplayQueue;
  readonly session: string;
  readonly owner: string;
  /** Set from a change of server until a grant shows that nothing can be reclaimed any more. */
  mayBeForgotten?: (claim: Claim) => boolean;
  private readonly batcher: Batcher<Request, Outcome>;
  /** The claims that the current server has confirmed since that change. */
  private confirmed = new WeakSet<Claim>();
  private incarnation?: ServerIncarnation;

  constructor(
    readonly base: string,
    readonly setup: Setup,
    private readonly client: RedisClient,
    private readonly events: SubscriberEvents,
  ) {
    this.session = setup.session;
    this.owner = `${setup.pid} ${setup.host}`;
    this.queue = client.openQueue(base, (incarnation) => this.arrive(incarnation));
    const limits = setup.layout.clustered ? CLUSTER_LIMITS : LIMITS;
    this.batcher = new Batcher((requests) => this.send(requests), limits);
  }

  add(request: Request): Promise<Outcome> {
    return this.batcher.add(request);
  }

  private send(requests: Request[]): Promise<Outcome[]> {
    if (requests.length > SCRIPT_SIZE) return this.sendPipeline(requests);
    const batch = new Batch(requests, this);
    return this.queue.send(batch).then((replies) => this.conclude(batch, replies));
  }

  private async sendPipeline(requests: Request[]): Promise<Outcome[]> {
    const batches: Batch[] = [];
    for (let start = 0; start < requests.length; start += SCRIPT_SIZE) {
      batches.push(new Batch(requests.slice(start, start + SCRIPT_SIZE), this));
    }
    const replies = await Promise.all(batches.map((batch) => this.queue.send(batch)));
    return ([] as Outcome[]).concat(
      ...batches.map((batch, i) => this.conclude(batch, replies[i]!)),
    );
  }

  private conclude(batch: Batch, returned: Replies): Outcome[] {
    const replies = typeof returned === 'number' ? [returned] : returned;
    if (replies.length > batch.requests.length) batch.postscripts(replies).forEach(this.followUp);
    if (this.mayBeForgotten && batch.server === this.incarnation?.id) {
      for (const [index, { operation, claim }] of batch.requests.entries()) {
        if (!claim || typeof replies[index] !== 'number' || replies[index] === 0) continue;
        if (operation === 'acquire') this.mayBeForgotten = undefined;
        else this.confirmed.add(claim);
      }
    }
    return batch.outcomes(replies);
  }

  private readonly followUp = ([kind, text]: Postscript): void => {
    if (kind === 'news') return this.events.message(text);
    // Should this fail, the waiters' own polls carry on.
    const deadline = this.client.deadline();
    this.add({ operation: 'admit', name: text, deadline }).catch(() => undefined);
  };

  private arrive(incarnation: ServerIncarnation): void {
    const previous = this.incarnation;
    this.incarnation = incarnation;
    if (!previous || previous === incarnation) return;
    if (previous.id !== incarnation.id) {
      this.confirmed = new WeakSet();
      this.mayBeForgotten = (claim) => !this.confirmed.has(claim);
    }
    this.events.subscribed();
  }
}
