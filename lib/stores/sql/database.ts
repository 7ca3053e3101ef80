import { systemClock } from '../../core/clock.js';
import { Deadlines } from './connections/deadlines.js';
import type { Limit } from './connections/deadlines.js';
import type { Driver, Result } from './connections/driver.js';
import { closedFault, isFault, SqlFault } from './connections/fault.js';
import type { FaultKind } from './connections/fault.js';
import type { Link, LoanEnd } from './connections/link.js';
import { Pool } from './connections/pool.js';
import type { PoolSettings } from './connections/pool.js';

export { isContention, isFault, SqlFault } from './connections/fault.js';

/** After a restart, each idle connection of a pool may fail once. */
const MOST_ATTEMPTS = 16;
const MOST_ATTEMPTS_TO_CONNECT = 2;

const LONGEST_SETUP = 10_000;

/** Runs statements within a deadline. All may be sent twice, as after a dropped connection or a rollback. */
export class Database {
  closed = false;
  private readonly deadlines = new Deadlines();
  private readonly pool: Pool;

  constructor(
    readonly driver: Driver,
    private readonly dialect: { classify(error: unknown): FaultKind },
    settings: PoolSettings,
    readonly timeout: number,
  ) {
    this.pool = new Pool(driver, this.deadlines, settings, timeout);
  }

  query(sql: string, values?: unknown[]): Promise<Result> {
    return this.borrowAndRelease((link) => link.query(sql, values), this.timeout);
  }

  /** For set-up, which goes on after its caller has given up: started anew, it might never finish. */
  run<T>(work: (link: Link) => Promise<T>): Promise<T> {
    return this.borrowAndRelease(work, Math.max(this.timeout, LONGEST_SETUP));
  }

  /**
   * The caller keeps the link, and must end it.
   * @param lifetime How long the work may go on from when it got its link.
   */
  borrow<T>(
    work: (link: Link) => Promise<T>,
    lifetime = this.timeout,
  ): Promise<{ link: Link; result: T }> {
    return this.deadlines.run(this.timeout, async (limit) => {
      for (let attempt = 1; ; attempt++) {
        let link: Link | undefined;
        try {
          if (this.closed) throw closedFault();
          link = await this.pool.lend(limit);
          return { link, result: await this.attempt(link, work(link), limit, lifetime) };
        } catch (error) {
          const fault = this.toFault(error);
          // The cause may be the app's session: its role, a read-only mode, a short timeout.
          const blamesSession = fault.kind === 'other' && link?.isShared;
          if (blamesSession) this.pool.avoidShared();
          const mayPass = blamesSession || fault.kind === 'dropped' || fault.kind === 'rolled-back';
          const mostAttempts = link ? MOST_ATTEMPTS : MOST_ATTEMPTS_TO_CONNECT;
          if (!mayPass || attempt >= mostAttempts) throw fault;
        }
      }
    });
  }

  close(): Promise<void> {
    this.closed = true;
    return this.pool.close();
  }

  private async borrowAndRelease<T>(
    work: (link: Link) => Promise<T>,
    lifetime: number,
  ): Promise<T> {
    const { link, result } = await this.borrow(work, lifetime);
    link.end('release');
    return result;
  }

  /** Ends the loan if the work fails or comes too late. */
  private async attempt<T>(
    link: Link,
    work: Promise<T>,
    limit: Limit,
    lifetime: number,
  ): Promise<T> {
    const end = (error: unknown) => link.end(loanEndAfter(this.toFault(error).kind, link));
    try {
      return await limit(work, 'answer');
    } catch (error) {
      // Work that waited long for its link gets its full time, so that overload ends no connection.
      const timeLeft = link.lentAt + lifetime - systemClock.now();
      if (isFault(error, 'timeout') && timeLeft > 0) {
        this.deadlines.answer(timeLeft, work).then(() => link.end('release'), end);
      } else {
        end(error);
      }
      throw error;
    }
  }

  private toFault(error: unknown): SqlFault {
    if (error instanceof SqlFault) return error;
    const { message, code } = error as NodeJS.ErrnoException;
    return new SqlFault(this.dialect.classify(error), message || String(code));
  }
}

function loanEndAfter(fault: FaultKind, { isShared }: Link): LoanEnd {
  if (fault === 'dropped' || fault === 'timeout') return 'abandon';
  // A connection to a demoted primary would otherwise fail for ever.
  return fault === 'other' && !isShared ? 'destroy' : 'release';
}
