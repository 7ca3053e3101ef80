import { Batcher } from '../batcher.js';
import type { Claim } from '../store.js';
import { Batch } from './batch.js';
import type { BatchSource, Outcome } from './batch.js';
import { deadlineFor, Lane } from './lane.js';
import type { Setup } from './options.js';
import type { Visit } from './primary.js';
import type { Request } from './protocol.js';
import type { Topology } from './topology.js';

/** Keeps a script to about 2 ms when every request in it hands a lock over. */
const BATCH_SIZE = 64;

/** The locks that share a base, and so a script call: all of them, or one hash tag's on Cluster. */
export class Shard implements BatchSource {
  readonly lane: Lane;
  readonly session: string;
  readonly owner: string;
  /** Set from a change of server until a grant shows that nothing can be reclaimed any more. */
  mayBeForgotten?: (claim: Claim) => boolean;
  private readonly batcher: Batcher<Request, Outcome>;
  /** The claims that the current server has confirmed since that change. */
  private confirmed = new WeakSet<Claim>();
  private visit?: Visit;

  constructor(
    readonly base: string,
    readonly setup: Setup,
    topology: Topology,
    private readonly reconnected: () => void,
  ) {
    this.session = setup.session;
    this.owner = `${setup.pid} ${setup.host}`;
    this.lane = new Lane(base, topology, (visit) => this.arrive(visit));
    // A cluster's shards already overlap with each other, and splitting makes their batches small.
    const inFlight = setup.layout.clustered ? 1 : 4;
    this.batcher = new Batcher((requests) => this.send(requests), { inFlight, size: BATCH_SIZE });
  }

  add(request: Request): Promise<Outcome> {
    return this.batcher.add(request);
  }

  private async send(requests: Request[]): Promise<Outcome[]> {
    const batch = new Batch(requests, this);
    const replies = await this.lane.send(batch);
    if (replies.length > requests.length) batch.unfinished(replies).forEach(this.carryOn);
    if (this.mayBeForgotten) {
      requests.forEach(({ operation, claim }, index) => {
        if (!claim || typeof replies[index] !== 'number' || replies[index] === 0) return;
        if (operation === 'acquire') this.mayBeForgotten = undefined;
        else this.confirmed.add(claim);
      });
    }
    return batch.outcomes(replies);
  }

  private readonly carryOn = (name: string): void => {
    // Should this fail, the waiters' own polls carry on.
    const deadline = deadlineFor(this.setup.timeout);
    this.add({ operation: 'admit', name, deadline }).catch(() => undefined);
  };

  private arrive(visit: Visit): void {
    const previous = this.visit;
    this.visit = visit;
    if (!previous || previous === visit) return;
    if (previous.server !== visit.server) {
      this.confirmed = new WeakSet();
      this.mayBeForgotten = (claim) => !this.confirmed.has(claim);
    }
    this.reconnected();
  }
}
