import type { ServerIncarnation } from '../../redis-client/primary.js';
import type { Job, Route } from '../../redis-client/replay-queue.js';
import { encode } from './protocol.js';
import type { Operation, Replies, Request } from './protocol.js';
import { BATCH } from '../scripts.js';

export interface BatchSource {
  readonly hash: string;
  /** The arguments that precede the requests, for a batch that is about to take this route. */
  header(route: Route): string[];
  /** Repeats a release whose caller has had its answer. */
  resend(release: Request): void;
}

/** What these promise must be on the replicas before it counts. */
const LEASING = new Set<Operation>(['try', 'acquire', 'acquireRun', 'adopt', 'renew', 'transfer']);

export const givesLease = ({ operation }: Request): boolean => LEASING.has(operation);

/** The requests of one script call, and how its sending went. */
export class Batch implements Job<Replies> {
  /** The connection that was last sent this batch. */
  incarnation?: ServerIncarnation;
  /** Whether the replicas have its writes, if they had to. */
  isReplicated = true;
  afterFailover: (() => void) | undefined;
  /** How often the current server may have run it. */
  private runs = 0;

  constructor(
    readonly requests: Request[],
    readonly deadline: number,
    private readonly source: BatchSource,
  ) {}

  /** An earlier run may have done the work, and lost its reply. */
  get wasRepeated(): boolean {
    return this.runs > 1;
  }

  run(route: Route): Promise<Replies> {
    const { primary, incarnation } = route;
    this.runs = incarnation.id === this.incarnation?.id ? this.runs + 1 : 1;
    this.incarnation = incarnation;
    this.isReplicated = true;

    const args = encode(this.source.header(route), this.requests);
    const replies = primary.connection.run(BATCH, [this.source.hash], args) as Promise<Replies>;
    if (primary.replicas.mayExist) this.afterFailover = () => this.resendReleases();
    if (!primary.replicas.mustAcknowledge || !this.requests.some(givesLease)) return replies;
    const acknowledged = primary.replicas.acknowledge(this.deadline);
    return Promise.all([replies, acknowledged]).then(([answered, isReplicated]) => {
      this.isReplicated = isReplicated;
      return answered;
    });
  }

  turnedAway(): void {
    this.runs--;
  }

  /** Releases do not wait for the replicas, so the new primary may have missed them. */
  private resendReleases(): void {
    for (const request of this.requests) {
      const { operation } = request;
      if (operation === 'release' || operation === 'withdraw') this.source.resend(request);
    }
  }
}
