import { systemClock } from '../../../core/clock.js';
import type { Deadlines } from './deadlines.js';
import type { Driver, DriverConnection, DriverPool } from './driver.js';
import { isFault } from './fault.js';

/** A connection that has been idle for longer is checked before use. */
const LONGEST_UNCHECKED = 500;

/** How long the app's pool is left alone after it gave us nothing that we could use. */
const AVOID_SHARED = 1000;

export interface Loan {
  readonly connection: DriverConnection;
  readonly isShared: boolean;
}

/** How we left a connection. */
interface LastUse {
  readonly at: number;
  readonly bytesSent: number;
}

/**
 * Gives connections that are alive, and on which a statement commits by itself. They come from the
 * app's pool if there is one and it has such a connection at hand, and otherwise from our own.
 */
export class ConnectionSource {
  private readonly ownPool: DriverPool;
  private readonly lastUse = new WeakMap<object, LastUse>();
  private avoidSharedUntil = 0;
  private lastSilence = -Infinity;
  private roundTrip = 0;

  constructor(
    private readonly driver: Driver,
    private readonly deadlines: Deadlines,
    size: number,
    private readonly timeout: number,
  ) {
    this.ownPool = driver.openPool(size);
  }

  async lend(): Promise<Loan> {
    const { sharedPool } = this.driver;
    if (!sharedPool || systemClock.now() < this.avoidSharedUntil) return this.lendOwn();
    const shared = this.lendShared(sharedPool);
    try {
      return await this.deadlines.answer(this.checkTimeout, shared);
    } catch {
      this.avoidShared();
    }
    const releaseShared = () =>
      void shared.then(({ connection }) => this.release(connection)).catch(() => undefined);
    try {
      const own = await this.lendOwn();
      releaseShared();
      return own;
    } catch (error) {
      // The server may allow no connection beyond the app's, which is then worth waiting for.
      return this.deadlines.answer(this.timeout, shared).catch(() => {
        releaseShared();
        throw error;
      });
    }
  }

  /** A connection that the app has never used. */
  async lendOwn(): Promise<Loan> {
    for (;;) {
      const connection = await this.ownPool.lend().catch((error: unknown) => {
        this.avoidSharedUntil = 0;
        throw error;
      });
      if (await this.isAlive(connection)) return { connection, isShared: false };
      connection.destroy();
    }
  }

  release(connection: DriverConnection): void {
    this.lastUse.set(connection.client, { at: systemClock.now(), bytesSent: connection.bytesSent });
    connection.release();
  }

  avoidShared(): void {
    this.avoidSharedUntil = systemClock.now() + AVOID_SHARED;
  }

  close(): Promise<unknown> {
    return this.ownPool.end();
  }

  /** How long we wait before we try another connection: it leaves time for a second attempt. */
  private get checkTimeout(): number {
    return Math.min(Math.max(this.timeout / 8, 3 * this.roundTrip), this.timeout / 2);
  }

  private async lendShared(pool: Pick<DriverPool, 'lend'>): Promise<Loan> {
    const connection = await pool.lend();
    const lastUse = this.lastUse.get(connection.client);
    const isAsWeLeftIt = lastUse?.bytesSent === connection.bytesSent && isRecent(lastUse);
    const check = () => this.measure(connection.isUsable()).catch(discard(connection));
    if (isAsWeLeftIt || (await check())) return { connection, isShared: true };
    // The transaction is the app's to end. Its rollback would undo our grants.
    connection.release();
    throw new Error('The connection is in a transaction, or in an unusable session');
  }

  private async isAlive(connection: DriverConnection): Promise<boolean> {
    const lastUse = this.lastUse.get(connection.client);
    if (!lastUse) return this.measure(connection.setUp()).then(() => true, discard(connection));
    if (isRecent(lastUse)) return true;
    // Idle connections die together, and waiting for each in turn would use up the caller's time.
    if (lastUse.at < this.lastSilence) return false;
    return this.measure(connection.isUsable(), this.checkTimeout).catch((error: unknown) => {
      if (isFault(error, 'timeout')) this.lastSilence = systemClock.now();
      return false;
    });
  }

  /** Awaits a statement that was just sent, and learns how long one takes on this network. */
  private async measure<T>(statement: Promise<T>, timeout = this.timeout): Promise<T> {
    const sentAt = systemClock.now();
    const result = await this.deadlines.answer(timeout, statement);
    this.roundTrip = systemClock.now() - sentAt;
    return result;
  }
}

const isRecent = ({ at }: LastUse) => systemClock.now() - at < LONGEST_UNCHECKED;

const discard = (connection: DriverConnection) => (error: unknown) => {
  connection.destroy();
  throw error;
};
