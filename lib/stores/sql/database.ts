import type { Dialect, Driver, FaultKind, Link, Result } from './dialect.js';

/** Drivers' errors carry statements and their values, so only the message is kept. */
export class SqlFault extends Error {
  constructor(
    readonly kind: FaultKind,
    message: string,
  ) {
    super(message);
  }
}

export const isFault = (error: unknown, kind: FaultKind): error is SqlFault =>
  error instanceof SqlFault && error.kind === kind;

export const isContention = (error: unknown): boolean =>
  isFault(error, 'contention') || isFault(error, 'rolled-back');

/** After a restart, each idle connection of a pool may fail once. */
const MOST_ATTEMPTS = 16;
const MOST_ATTEMPTS_TO_CONNECT = 2;

/** Runs statements within a deadline. All may be sent twice, as after a dropped connection or a rollback. */
export class Database {
  closed = false;

  constructor(
    private readonly driver: Driver,
    private readonly dialect: Dialect,
    readonly timeout: number,
  ) {}

  query(sql: string, values?: unknown[]): Promise<Result> {
    return this.run((link) => link.query(sql, values));
  }

  async run<T>(work: (link: Link) => Promise<T>): Promise<T> {
    const { link, result } = await this.borrow(work);
    link.release();
    return result;
  }

  /** Like `run`, but the caller keeps the link. */
  async borrow<T>(work: (link: Link) => Promise<T>): Promise<{ link: Link; result: T }> {
    const deadline = performance.now() + this.timeout;
    for (let attempt = 1; ; attempt++) {
      let link: Link | undefined;
      try {
        link = await this.lend(deadline);
        return { link, result: await this.before(deadline, work(link), 'answer') };
      } catch (error) {
        const fault = this.toFault(error);
        // A connection to a demoted primary would otherwise fail for ever.
        if (isContention(fault) && !link?.inTransaction) link?.release();
        else link?.destroy();
        const mostAttempts = link ? MOST_ATTEMPTS : MOST_ATTEMPTS_TO_CONNECT;
        const mayPass = fault.kind === 'dropped' || fault.kind === 'rolled-back';
        if (!mayPass || attempt >= mostAttempts) throw fault;
      }
    }
  }

  close(): Promise<void> {
    this.closed = true;
    return this.driver.close();
  }

  private async lend(deadline: number): Promise<Link> {
    if (this.closed) throw new SqlFault('other', 'The store is closed');
    const loan = this.driver.lend();
    try {
      return await this.before(deadline, loan, 'free connection');
    } catch (error) {
      loan.then((late) => late.release()).catch(() => undefined);
      throw error;
    }
  }

  private before<T>(deadline: number, outcome: Promise<T>, awaited: string): Promise<T> {
    return new Promise((resolve, reject) => {
      const giveUp = () => reject(new SqlFault('other', `No ${awaited} within ${this.timeout} ms`));
      const timer = setTimeout(giveUp, Math.max(1, Math.ceil(deadline - performance.now())));
      timer.unref();
      void outcome.then(resolve, reject).then(() => clearTimeout(timer));
    });
  }

  private toFault(error: unknown): SqlFault {
    if (error instanceof SqlFault) return error;
    const { message, code } = error as NodeJS.ErrnoException;
    return new SqlFault(this.dialect.classify(error), message || String(code));
  }
}
