export interface BatchLimits {
  /** Batches on their way at once. A few let the client and the server work at the same time. */
  readonly inFlight: number;
  /** The most requests in a batch, which bounds how long one keeps the server busy. */
  readonly size: number;
}

interface Pending<Request, Reply> {
  readonly request: Request;
  readonly resolve: (reply: Reply) => void;
  readonly reject: (error: unknown) => void;
}

/** Below this size, the cost of another round trip outweighs the gain from overlapping. */
const SMALLEST_SPLIT = 4;

/** Sends the requests of one tick together, in order. A lone request waits for nothing. */
export class Batcher<Request, Reply> {
  private readonly pending: Pending<Request, Reply>[] = [];
  private flying = 0;
  private unanswered = 0;
  private scheduled = false;

  /** @param send Resolves one reply for each request. A rejection fails the whole batch. */
  constructor(
    private readonly send: (requests: Request[]) => Promise<Reply[]>,
    private readonly limits: BatchLimits,
  ) {}

  add(request: Request): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.pending.push({ request, resolve, reject });
      this.unanswered++;
      this.schedule();
    });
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
      void this.dispatch(this.pending.splice(0, share));
    }
  };

  private async dispatch(batch: Pending<Request, Reply>[]): Promise<void> {
    this.flying++;
    try {
      const replies = await this.send(batch.map(({ request }) => request));
      batch.forEach(({ resolve }, index) => resolve(replies[index] as Reply));
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
    this.flying--;
    this.unanswered -= batch.length;
    if (this.pending.length > 0) this.schedule();
  }
}
