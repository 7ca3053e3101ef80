import { Batcher } from '../kit/batcher.js';
import { ZooKeeperError } from './errors.js';
import type { Committed, Operation } from './link.js';
import type { Session } from './session.js';

interface Write {
  readonly operations: Operation[];
  readonly afterSend?: () => void;
}

/** With the longest keys, a batch stays well under the 1 MB that a server accepts. */
const LIMITS = { inFlight: 4, size: 64 };

/** Joins the writes of one tick into one transaction, so that they share a vote and an fsync. */
export class Writer {
  private readonly batcher = new Batcher((writes: Write[]) => this.send(writes), LIMITS);

  constructor(private readonly session: Session) {}

  /**
   * The operations succeed or fail together, whatever happens to the rest of their batch.
   * @param afterSend Can pipeline a read behind them. It runs again if they are resent.
   */
  async write(operations: Operation[], afterSend?: () => void): Promise<Committed> {
    const { outcome } = await this.batcher.add({ operations, afterSend });
    return outcome;
  }

  private async send(writes: Write[]): Promise<{ outcome: Promise<Committed> }[]> {
    let end = 0;
    try {
      const { zxid, results } = await this.commit(writes);
      return writes.map(({ operations }) => ({
        outcome: Promise.resolve({ zxid, results: results.slice(end, (end += operations.length)) }),
      }));
    } catch (error) {
      if (!(error instanceof ZooKeeperError) || error.operation === undefined) throw error;
      const culprit = error.operation;
      // One failure undid them all. More may follow, so the others now go one by one.
      return writes.map((write) => {
        const failed = culprit >= end && culprit < end + write.operations.length;
        end += write.operations.length;
        const outcome = failed ? Promise.reject(error) : this.commit([write]);
        outcome.catch(() => undefined); // `write` hands it to its caller a moment later
        return { outcome };
      });
    }
  }

  private commit(writes: Write[]): Promise<Committed> {
    const committed = this.session.commit(writes.flatMap(({ operations }) => operations));
    for (const { afterSend } of writes) afterSend?.();
    return committed;
  }
}
