import { AsyncResource } from 'node:async_hooks';
// The real one: a test's fake timers must not hold up a lock.
import { setImmediate } from 'node:timers';
import { Deferred } from '../../core/deferred.js';
import type { Receiver } from '../../core/deferred.js';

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
  private readonly receivers: Receiver<Reply>[] = [];
  /** A batch serves many callers, so it must not run in the async context of one of them. */
  private readonly context = new AsyncResource('Batcher');
  /** Each tells the callers of one answered batch. The first is under way. */
  private readonly landings: (() => void)[] = [];
  private flying = 0;
  private unanswered = 0;
  private scheduled = false;

  /**
   * @param send Resolves one reply or error for each request, or rejects for all. It must not throw.
   */
  constructor(
    private readonly send: (requests: Request[]) => Promise<(Reply | Error)[]>,
    private readonly limits: BatchLimits,
  ) {}

  /** Whether a request that is added now has to wait for the answer to an earlier batch. */
  get isSaturated(): boolean {
    return this.flying >= this.limits.inFlight;
  }

  add(request: Request): Promise<Reply> {
    const reply = new Deferred<Reply>();
    this.submit(request, reply);
    return reply.promise;
  }

  submit(request: Request, receiver: Receiver<Reply>): void {
    this.requests.push(request);
    this.receivers.push(receiver);
    this.unanswered++;
    if (!this.scheduled && this.landings.length === 0) this.schedule();
  }

  private schedule(): void {
    const { inFlight, overlap = inFlight } = this.limits;
    if (this.isSaturated) return;
    this.scheduled = true;
    // The server has enough to do, so the rest of this turn of the event loop may as well join in.
    if (this.flying >= overlap) setImmediate(this.flush);
    else process.nextTick(this.flush);
  }

  private readonly flush = (): void => {
    this.scheduled = false;
    const { inFlight, overlap = inFlight, size } = this.limits;
    const share = Math.min(size, Math.max(SMALLEST_SPLIT, Math.ceil(this.unanswered / overlap)));
    while (this.requests.length > 0 && !this.isSaturated) {
      const [requests, receivers] = [
        this.requests.splice(0, share),
        this.receivers.splice(0, share),
      ];
      this.context.runInAsyncScope(() => this.dispatch(requests, receivers));
    }
  };

  private dispatch(requests: Request[], receivers: Receiver<Reply>[]): void {
    this.flying++;
    this.send(requests).then(
      (replies) => this.arrive(receivers, (receiver, i) => settle(receiver, replies[i] as Reply)),
      (error: unknown) => this.arrive(receivers, (receiver) => receiver.reject(error)),
    );
  }

  private arrive(
    receivers: Receiver<Reply>[],
    tell: (receiver: Receiver<Reply>, index: number) => void,
  ): void {
    const land = (): void => {
      this.flying--;
      this.unanswered -= receivers.length;
      process.nextTick(this.afterLanding);
      receivers.forEach(tell);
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

function settle<Reply>(receiver: Receiver<Reply>, reply: Reply | Error): void {
  if (reply instanceof Error) receiver.reject(reply);
  else receiver.resolve(reply);
}
