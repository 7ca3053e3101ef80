import { Batcher } from '../../kit/batcher.js';
import { ZooKeeperError } from './errors.js';
import type { Committed, Operation } from './server-connection.js';
import type { Session } from './session.js';
import { type ClientSettings, MAX_TRANSACTION_BYTES } from './settings.js';

interface Write {
  readonly operations: Operation[];
  readonly afterSend?: () => void;
}

const LARGEST_BATCH = 64;
/** The longest key with every byte escaped, and a node's name. */
const LONGEST_RELATIVE_PATH = 3200;
/** Node data with the longest note and every byte of it escaped, and the headers. */
const LONGEST_DATA = 2200;

/** How many writes fit in one transaction. The largest write has three paths and two ACLs. */
function batchSize({ root, acl }: ClientSettings): number {
  const path = Buffer.byteLength(root) + LONGEST_RELATIVE_PATH;
  const write = 3 * path + 2 * Buffer.byteLength(JSON.stringify(acl)) + LONGEST_DATA;
  return Math.max(1, Math.min(LARGEST_BATCH, Math.floor(MAX_TRANSACTION_BYTES / write)));
}

/** Joins the writes of one tick into one transaction, so that they share a vote and an fsync. */
export class BatchWriter {
  private readonly batcher: Batcher<Write, { outcome: Promise<Committed> }>;

  constructor(private readonly session: Session) {
    const limits = { inFlight: 4, size: batchSize(session.settings) };
    this.batcher = new Batcher((writes) => this.send(writes), limits);
  }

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
