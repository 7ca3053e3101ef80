import { systemClock } from '../../../core/clock.js';
import { randomBytes } from 'node:crypto';
import type { Driver, DriverConnection, Result } from './driver.js';
import { SqlFault } from './fault.js';

/** `destroy` closes the connection. `abandon` also ends what the server may still run on it. */
export type LoanEnd = 'release' | 'destroy' | 'abandon';

/** Kept for as long as the connection lives, so that its prepared statements are reused. */
const tags = new WeakMap<object, string>();

/** The comment that starts each of our statements on a connection, by which the reaper finds it. */
export function tagOf({ client }: DriverConnection): string {
  let tag = tags.get(client);
  if (!tag) tags.set(client, (tag = `/* lock ${randomBytes(6).toString('hex')} */`));
  return tag;
}

/** One loan of a connection, as the store's statements see it. */
export class Link {
  readonly lentAt = systemClock.now();
  private isInTransaction = false;
  private hasEnded = false;
  /** Rejects the running statement, which a driver may leave unsettled on a destroyed connection. */
  private interrupt?: () => void;

  constructor(
    private readonly connection: DriverConnection,
    private readonly driver: Driver,
    /** Whether the connection belongs to the app's pool. */
    readonly isShared: boolean,
    private readonly qualify: (sql: string) => string,
    private readonly onEnd: (how: LoanEnd) => void,
  ) {}

  startedAt(): Promise<number> | undefined {
    return this.connection.startedAt?.();
  }

  /** One at a time. Placeholders are `?`, and the server binds them. */
  query(sql: string, values?: unknown[]): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.interrupt = () => reject(new SqlFault('dropped', 'The connection was closed'));
      if (this.hasEnded) return this.interrupt();
      this.connection.query(tagOf(this.connection) + this.qualify(sql), values).then((result) => {
        this.interrupt = undefined;
        resolve(result);
      }, reject);
    });
  }

  /** Opens a transaction, in which the caller sends something at least every few seconds. */
  async begin(): Promise<void> {
    this.isInTransaction = true;
    await this.query(this.driver.begin);
  }

  async commit(): Promise<void> {
    await this.query('COMMIT');
    this.isInTransaction = false;
  }

  async rollback(): Promise<void> {
    await this.query('ROLLBACK');
    this.isInTransaction = false;
  }

  /** Calls back if the connection ends during the loan. */
  onLost(listener: () => void): void {
    this.connection.onLost(listener);
  }

  /** Only the first call counts. A connection never goes back to a pool inside a transaction. */
  end(how: LoanEnd): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.interrupt?.();
    this.onEnd(how === 'release' && this.isInTransaction ? 'destroy' : how);
  }
}
