import { systemClock } from '../../../core/clock.js';
import type { Timer } from '../../../core/clock.js';
import type { Deadlines } from './deadlines.js';
import type { Driver, DriverConnection, DriverPool } from './driver.js';

const PAUSE = 100;

/** A server that refuses to list its activity must not cost us our connections for good. */
const LONGEST_UNCONFIRMED = 10_000;

/**
 * Ends the statements that we gave up on. Closing its socket does not end a blocked statement, so
 * its connection stays on the server. Statements are found by their tag, not by a connection id,
 * which means nothing behind a pooler and may be a stranger's after a failover.
 */
export class Reaper {
  /** When each tag was last known to be running. */
  private readonly lastSeen = new Map<string, number>();
  private readonly pool: DriverPool;
  private round?: Promise<void>;
  private timer?: Timer;
  private closed = false;

  constructor(
    private readonly driver: Driver,
    private readonly deadlines: Deadlines,
    private readonly timeout: number,
    private readonly onGone: () => void,
  ) {
    this.pool = driver.openPool(1);
  }

  /** How many abandoned connections the server may still have. */
  get count(): number {
    return this.lastSeen.size;
  }

  add(tag: string): void {
    this.lastSeen.set(tag, systemClock.now());
    if (!this.round && !this.timer) this.schedule(0);
  }

  /** Makes a last attempt. The caller bounds the wait. */
  async close(): Promise<void> {
    this.closed = true;
    this.timer?.cancel();
    await this.round;
    if (this.count > 0) await this.terminateAll();
    await this.pool.end();
  }

  private schedule(delay: number): void {
    if (this.closed) return;
    this.timer = systemClock.setTimer(() => {
      this.timer = undefined;
      this.round = this.reap();
    }, delay);
  }

  private async reap(): Promise<void> {
    const tags = [...this.lastSeen.keys()];
    const running = await this.terminateAll();
    const now = systemClock.now();
    for (const tag of tags) {
      if (running?.includes(tag)) this.lastSeen.set(tag, now);
      else if (running || now - this.lastSeen.get(tag)! > LONGEST_UNCONFIRMED) {
        this.lastSeen.delete(tag);
      }
    }
    this.round = undefined;
    if (this.count > 0) this.schedule(PAUSE);
    this.onGone();
  }

  /** Resolves the tags that were still running, or nothing if the server did not tell. */
  private terminateAll(): Promise<string[] | undefined> {
    return this.deadlines.run(this.timeout, async (limit) => {
      const loan = this.pool.lend();
      const work = loan.then((connection) => this.terminateOn(connection));
      const running = await limit(work, 'answer').catch(() => undefined);
      const isNeededAgain = Boolean(running?.length);
      loan
        .then((connection) => (isNeededAgain ? connection.release() : connection.destroy()))
        .catch(() => undefined);
      return running;
    });
  }

  private async terminateOn(connection: DriverConnection): Promise<string[]> {
    const running: string[] = [];
    for (const { id, sql } of await this.driver.activity(connection)) {
      const tag = [...this.lastSeen.keys()].find((tag) => sql.startsWith(tag));
      if (!tag) continue;
      running.push(tag);
      // It may have just ended. If we lack the right, it still counts until it does.
      await this.driver.terminate(connection, id).catch(() => undefined);
    }
    return running;
  }
}
