import { systemClock } from '../../../core/clock.js';
import type { Timer } from '../../../core/clock.js';
import { withDeadline } from '../../../core/deadline.js';
import type { Link } from '../connections/link.js';
import type { PinTable } from './pin-table.js';

/** Keeps the server's idle timeouts from ending the transaction. */
const KEEP_ALIVE = 500;

/** An open transaction holds back vacuum and purge, so none is kept for much longer than this. */
const TRANSACTION_LIFETIME = 1000;

export interface PinListener {
  /** The row is no longer locked, or never was. */
  lost(wasLocked: boolean): void;
  /** The row is locked, but may have been unlocked for a moment. */
  interrupted(): void;
}

/**
 * One locked row, and the claims that live by it. The lock is shared, so a new transaction can take
 * it before the old one ends, and the row stays locked throughout.
 */
export class Pin {
  readonly claims = new Set<number>();
  /** Resolves once the row is locked. */
  readonly name: Promise<string>;
  /** The link whose transaction has the row locked. */
  private link?: Link;
  /** The keep-alive statement that is under way. Nothing else may be sent on its link meanwhile. */
  private keepAlive?: { link: Link; done: Promise<unknown> };
  private rotation?: Promise<void>;
  private timer?: Timer;
  private ended = false;

  constructor(
    private readonly table: PinTable,
    private readonly timeout: number,
    private readonly listener: PinListener,
  ) {
    this.name = this.lock();
  }

  /** Gives the connection back to its pool, or abandons it if that takes over `timeout` ms. */
  async unlock(timeout: number): Promise<void> {
    const link = this.end();
    if (link)
      await this.finish(link, timeout, async () => this.table.unlock(await this.name, link));
  }

  private async lock(): Promise<string> {
    const { name, link } = await this.table.create().catch((error: unknown) => {
      this.listener.lost(false);
      throw error;
    });
    if (this.adopt(link)) this.schedule(name);
    return name;
  }

  private adopt(link: Link): boolean {
    if (this.ended) {
      void this.finish(link, this.timeout, () => link.rollback());
      return false;
    }
    this.link = link;
    link.onLost(() => this.lose(link));
    return true;
  }

  private schedule(name: string): void {
    this.timer = systemClock.setTimer(() => {
      const link = this.link!;
      if (systemClock.now() - link.lentAt >= TRANSACTION_LIFETIME) {
        this.rotation ??= this.rotate(name, link).finally(() => (this.rotation = undefined));
      }
      if (this.keepAlive?.link !== link) this.keepAlive = { link, done: this.ping(link) };
      this.schedule(name);
    }, KEEP_ALIVE);
  }

  /** This has no deadline: a server that is silent for a while has not unlocked the row. */
  private async ping(link: Link): Promise<void> {
    await link.query('SELECT 1').catch(() => this.lose(link));
    if (this.keepAlive?.link === link) this.keepAlive = undefined;
  }

  /** If no new transaction can be had, the old one serves until the next attempt. */
  private async rotate(name: string, old: Link): Promise<void> {
    const link = await this.table.lock(name).catch(() => undefined);
    if (!link || !this.adopt(link)) return;
    const overlapped = await this.finish(old, this.timeout, () => old.rollback());
    if (!overlapped && !this.ended) this.listener.interrupted();
  }

  /** Ends the link's transaction and its loan. Resolves whether the server confirmed it. */
  private async finish(link: Link, timeout: number, end: () => Promise<void>): Promise<boolean> {
    const ending = Promise.resolve(this.keepAlive?.link === link && this.keepAlive.done)
      .then(end)
      .then(
        () => true,
        () => false,
      );
    const confirmed = await withDeadline(ending, timeout, () => false);
    link.end(confirmed ? 'release' : 'abandon');
    return confirmed;
  }

  private lose(link: Link): void {
    if (link !== this.link) return;
    this.end();
    link.end('abandon');
    this.listener.lost(true);
  }

  private end(): Link | undefined {
    const { link } = this;
    this.ended = true;
    this.link = undefined;
    this.timer?.cancel();
    return link;
  }
}
