// The real one: a test's fake timers must not hold up a lock.
import { setImmediate } from 'node:timers';
import { Deferred } from '../../core/deferred.js';

export interface BatchLimits {
  /** The most batches on their way at once. */
  readonly inFlight: number;
  /** How many batches a load is split into, so that the client and the server work at once. */
  readonly overlap?: number;
  /** The most requests in a batch, which bounds how long one keeps the server busy. */
  readonly size: number;
}

/** Below this size, the cost of another round trip outweighs the gain from overlapping. */
const SMALLEST_SPLIT = 8;

/** Sends requests that come close together in batches, in order. A lone one waits for nothing. */
export class Batcher<Request, Reply> {
  private readonly requests: Request[] = [];
  private readonly replies: Deferred<Reply>[] = [];
  /** Each tells the callers of one answered batch. The first is under way. */
  private readonly landings: (() => void)[] = [];
  private flying = 0;
  private unanswered = 0;
  private scheduled = false;

  /** @param send Resolves one reply for each request, or rejects for all. It must not throw. */
  constructor(
    private readonly send: (requests: Request[]) => Promise<Reply[]>,
    private readonly limits: BatchLimits,
  ) {}

  add(request: Request): Promise<Reply> {
    const reply = new Deferred<Reply>();
    this.requests.push(request);
    this.replies.push(reply);
    this.unanswered++;
    if (!this.scheduled && this.landings.length === 0) this.schedule();
    return reply.promise;
  }

  private schedule(): void {
    const { inFlight, overlap = inFlight } = this.limits;
    if (this.flying >= inFlight) return;
    this.scheduled = true;
    // The server has enough to do, so the rest of this turn of the event loop may as well join in.
    if (this.flying >= overlap) setImmediate(this.flush);
    else process.nextTick(this.flush);
  }

  private readonly flush = (): void => {
    this.scheduled = false;
    const { inFlight, overlap = inFlight, size } = this.limits;
    const share = Math.min(size, Math.max(SMALLEST_SPLIT, Math.ceil(this.unanswered / overlap)));
    while (this.requests.length > 0 && this.flying < inFlight) {
      this.dispatch(this.requests.splice(0, share), this.replies.splice(0, share));
    }
  };

  private dispatch(requests: Request[], replies: Deferred<Reply>[]): void {
    this.flying++;
    this.send(requests).then(
      (values) => this.arrive(replies, (reply, index) => reply.resolve(values[index] as Reply)),
      (error: unknown) => this.arrive(replies, (reply) => reply.reject(error)),
    );
  }

  private arrive(
    replies: Deferred<Reply>[],
    settle: (reply: Deferred<Reply>, index: number) => void,
  ): void {
    const land = (): void => {
      this.flying--;
      this.unanswered -= replies.length;
      process.nextTick(this.afterLanding);
      replies.forEach(settle);
    };
    if (this.landings.push(land) === 1) land();
  }

  /** What one batch's callers ask next leaves before the next batch's are told. */
  private readonly afterLanding = (): void => {
    this.landings.shift();
    this.flush();
    if (this.landings[0]) void Promise.resolve().then(this.landings[0]);
  };
}
