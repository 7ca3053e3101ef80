import { withDeadline } from '../../../core/deadline.js';
import { Deferred } from '../../../core/deferred.js';
import type { Deadlines, Limit } from './deadlines.js';
import type { Driver } from './driver.js';
import { closedFault, SqlFault } from './fault.js';
import { Link, tagOf } from './link.js';
import { Reaper } from './reaper.js';
import { ConnectionSource } from './source.js';
import type { Loan } from './source.js';

/** How long statements that are under way get to finish when the store closes. */
const CLOSE_GRACE = 150;

/** The reaper's connection, and the one for notifications. */
const OUTSIDE_THE_POOL = 2;

export interface PoolSettings {
  /** The most connections in use at once. */
  readonly poolSize: number;
  /** The quoted names of the tables, by which statements refer to them. */
  readonly tables: object & { readonly locks: string };
}

/**
 * Lends links, and bounds the connections that the server has for us at twice `poolSize`. One that
 * we abandoned counts until the server confirms that it is gone.
 */
export class Pool {
  private readonly source: ConnectionSource;
  private readonly reaper: Reaper;
  private readonly links = new Set<Link>();
  private readonly waiting = new Set<Deferred<void>>();
  /** Callers that have their turn, and wait for a connection to be opened or checked. */
  private readonly connecting = new Set<Deferred<Loan>>();
  /** Links, and connections that the source has yet to give. */
  private inUse = 0;
  private qualify?: (sql: string) => string;
  private resolvingSchema?: Promise<void>;
  private drained?: Deferred<void>;
  private closed = false;

  constructor(
    private readonly driver: Driver,
    private readonly deadlines: Deadlines,
    private readonly settings: PoolSettings,
    private readonly timeout: number,
  ) {
    this.source = new ConnectionSource(driver, deadlines, settings.poolSize, timeout);
    this.reaper = new Reaper(driver, deadlines, timeout, () => this.admit());
    const isQualified = settings.tables.locks.includes('.');
    if (isQualified || !driver.sharedPool) this.qualify = (sql) => sql;
  }

  async lend(limit: Limit): Promise<Link> {
    if (!this.qualify) {
      this.resolvingSchema ??= this.resolveSchema().finally(
        () => (this.resolvingSchema = undefined),
      );
      await limit(this.resolvingSchema, 'connection');
    }
    await this.takeTurn(limit);
    const caller = this.connect();
    try {
      return this.linkFor(await limit(caller.promise, 'connection'));
    } catch (error) {
      this.connecting.delete(caller);
      caller.promise.then((loan) => this.giveBack(loan)).catch(() => undefined);
      throw error;
    }
  }

  /** For a while, lends only connections that the app has never used. */
  avoidShared(): void {
    this.source.avoidShared();
  }

  async close(): Promise<void> {
    if (this.inUse > 0) {
      this.drained = new Deferred();
      await withDeadline(this.drained.promise, CLOSE_GRACE, () => undefined);
    }
    this.closed = true;
    for (const link of this.links) link.end('abandon');
    await this.driver.close([this.source.close(), this.reaper.close()]);
    this.deadlines.close();
  }

  /**
   * An app may point its connections at another schema for each tenant. So statements name the
   * schema that a new connection finds the tables in, which is the same for every process.
   */
  private async resolveSchema(): Promise<void> {
    const { tables } = this.settings;
    const { connection } = await this.source.lendOwn();
    const schema = await this.deadlines
      .answer(this.timeout, this.driver.schemaOf(connection, tables.locks))
      .finally(() => connection.destroy());
    if (!schema) {
      throw new SqlFault('other', `The pool selects no schema; set "table" to "schema.name"`);
    }
    const names = new RegExp(Object.values(tables).join('|'), 'g');
    this.qualify = (sql) => sql.replace(names, (name) => `${schema}.${name}`);
  }

  private async takeTurn(limit: Limit): Promise<void> {
    const turn = new Deferred<void>();
    this.waiting.add(turn);
    this.admit();
    if (!this.waiting.has(turn)) return;
    try {
      await limit(turn.promise, 'free connection');
    } catch (error) {
      if (!this.waiting.delete(turn)) this.endTurn();
      throw error;
    }
  }

  private endTurn(): void {
    this.inUse--;
    this.admit();
    if (this.inUse === 0) this.drained?.resolve();
  }

  private admit(): void {
    const { poolSize } = this.settings;
    const most = Math.max(poolSize, 2 * poolSize - OUTSIDE_THE_POOL);
    for (const turn of this.waiting) {
      if (this.inUse >= Math.min(poolSize, most - this.reaper.count)) return;
      this.waiting.delete(turn);
      this.inUse++;
      turn.resolve();
    }
  }

  private connect(): Deferred<Loan> {
    const caller = new Deferred<Loan>();
    this.connecting.add(caller);
    this.source.lend().then(
      (loan) => (this.connecting.delete(caller) ? caller.resolve(loan) : this.giveBack(loan)),
      (error: unknown) => {
        if (this.connecting.delete(caller)) caller.reject(error);
        this.endTurn();
      },
    );
    return caller;
  }

  /** Opening a connection takes many round trips, so a caller takes whichever is ready first. */
  private giveBack(loan: Loan): void {
    const [caller] = this.connecting;
    if (caller && !loan.isShared) {
      this.connecting.delete(caller);
      return caller.resolve(loan);
    }
    this.source.release(loan.connection);
    this.endTurn();
  }

  private linkFor(loan: Loan): Link {
    if (this.closed) throw closedFault();
    const { connection, isShared } = loan;
    const link = new Link(connection, this.driver, isShared, this.qualify!, (how) => {
      this.links.delete(link);
      if (how === 'release') return this.giveBack(loan);
      connection.destroy();
      if (how === 'abandon') this.reaper.add(tagOf(connection));
      this.endTurn();
    });
    this.links.add(link);
    return link;
  }
}
