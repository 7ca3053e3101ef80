import { Eventual } from './eventual.js';

export interface BatchLimits {
  /** Batches on their way at once. A few let the client and the server work at the same time. */
  readonly inFlight: number;
  /** The most requests in a batch, which bounds how long one keeps the server busy. */
  readonly size: number;
}

interface Pending<Request, Reply> {
  readonly request: Request;
  readonly reply: Eventual<Reply>;
}

/** Below this size, the cost of another round trip outweighs the gain from overlapping. */
const SMALLEST_SPLIT = 8;

/** Sends the requests of one tick together, in order. A lone request waits for nothing. */
export class Batcher<Request, Reply> {
  private readonly pending: Pending<Request, Reply>[] = [];
  private flying = 0;
  private unanswered = 0;
  private scheduled = false;

  /** @param send Resolves one reply for each request, or rejects for all. It must not throw. */
  constructor(
    private readonly send: (requests: Request[]) => Promise<Reply[]>,
    private readonly limits: BatchLimits,
  ) {}

  add(request: Request): Promise<Reply> {
    const reply = new Eventual<Reply>();
    this.pending.push({ request, reply });
    this.unanswered++;
    this.schedule();
    return reply;
  }

  private schedule(): void {
    if (this.scheduled || this.flying >= this.limits.inFlight) return;
    this.scheduled = true;
    process.nextTick(this.flush);
  }

  private readonly flush = (): void => {
    this.scheduled = false;
    const { inFlight, size } = this.limits;
    const share = Math.min(size, Math.max(SMALLEST_SPLIT, Math.ceil(this.unanswered / inFlight)));
    while (this.pending.length > 0 && this.flying < inFlight) {
      this.dispatch(this.pending.splice(0, share));
    }
  };

  private dispatch(batch: Pending<Request, Reply>[]): void {
    this.flying++;
    this.send(batch.map(({ request }) => request)).then(
      (replies) => this.land(batch, ({ reply }, index) => reply.resolve(replies[index] as Reply)),
      (error: unknown) => this.land(batch, ({ reply }) => reply.reject(error)),
    );
  }

  private land(
    batch: Pending<Request, Reply>[],
    settle: (pending: Pending<Request, Reply>, index: number) => void,
  ): void {
    batch.forEach(settle);
    this.flying--;
    this.unanswered -= batch.length;
    if (this.pending.length > 0) this.schedule();
  }
}
