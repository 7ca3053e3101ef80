import type { Answer } from '../../contract/store.js';
import { redacted } from '../redis-client/errors.js';
import type { Job, Route } from '../redis-client/replay-queue.js';
import type { Setup } from './options.js';
import { answerOf, encode } from './protocol.js';
import type { Postscript, Replies, Reply, Request, Sender } from './protocol.js';
import { BATCH } from './scripts.js';

export type Outcome = Answer | number | boolean | Promise<never>;

export interface BatchSource extends Sender {
  readonly setup: Setup;
  /** The pid and host, as records hold them. */
  readonly owner: string;
}

const timeUntil = (end: number, now: number): string =>
  end > now ? `${Math.ceil(end - now)}` : '0';

const makesLease = ({ operation }: Request): boolean =>
  operation === 'acquire' || operation === 'renew';

/** The requests of one script call, and what its replies mean. */
export class Batch implements Job<Replies> {
  readonly deadline: number;
  /** The server that has been sent this batch, and how often it may have run it. */
  server?: string;
  private runs = 0;
  private replicated = true;

  constructor(
    readonly requests: Request[],
    private readonly source: BatchSource,
  ) {
    this.deadline = requests[requests.length - 1]!.deadline;
  }

  run({ primary, incarnation, epoch }: Route): Promise<Replies> {
    const { base, setup, owner } = this.source;
    this.runs = incarnation.id === this.server ? this.runs + 1 : 1;
    this.server = incarnation.id;
    this.replicated = true;

    const now = performance.now();
    const header = [
      setup.session,
      owner,
      incarnation.id,
      `${epoch}`,
      timeUntil(incarnation.emptyGraceEnd, now),
      timeUntil(incarnation.staleGraceEnd, now),
      `${Math.floor(now)}`,
      setup.layout.channels,
    ];
    const args = encode(header, this.requests, this.source);
    const replies = primary.connection.run(BATCH, [base], args) as Promise<Replies>;
    if (!primary.replicas.mustAcknowledge || !this.requests.some(makesLease)) return replies;
    const acknowledged = primary.replicas.acknowledge(this.deadline);
    return Promise.all([replies, acknowledged]).then(([answered, replicated]) => {
      this.replicated = replicated;
      return answered;
    });
  }

  turnedAway(): void {
    this.runs--;
  }

  postscripts(replies: Reply[]): Postscript[] {
    return replies.slice(this.requests.length) as unknown as Postscript[];
  }

  outcomes(replies: Reply[]): Outcome[] {
    return this.requests.map((request, index) => this.outcome(request, replies[index]!));
  }

  private outcome(request: Request, reply: Reply): Outcome {
    if (typeof reply === 'string') return Promise.reject(redacted(new Error(reply)));
    if (!request.claim) return reply === 1;
    // The first run may have released it, and lost its reply.
    if (request.operation === 'release') return reply === 1 || this.runs > 1;
    // Nor does a refused renewal count: this may be an old primary that never saw the grant.
    if (!this.replicated && typeof reply === 'number') {
      return Promise.reject(new Error('The replicas of the Redis primary did not acknowledge'));
    }
    if (request.operation === 'acquire') return answerOf(reply, request.millis);
    return reply === 1 ? request.millis : 0;
  }
}
