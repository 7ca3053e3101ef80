import type { Link } from '../dialect.js';
import type { PinTable } from './pin-table.js';

/** Keeps the server's idle timeouts from ending the transaction. */
const KEEP_ALIVE = 500;

/** One locked row, and the claims that live by it. */
export class Pin {
  readonly claims = new Set<number>();
  readonly openedAt = performance.now();
  /** Resolves once the row is locked. */
  readonly name: Promise<string>;
  private locked?: { name: string; link: Link };
  private ended = false;
  private timer?: NodeJS.Timeout;

  /** @param onLost The row is no longer locked, or never was. */
  constructor(
    private readonly table: PinTable,
    private readonly onLost: (wasLocked: boolean) => void,
  ) {
    this.name = this.lock();
  }

  /** Gives the connection back to its pool, or drops it if that takes over `timeout` ms. */
  async unlock(timeout: number): Promise<void> {
    const locked = this.end();
    if (!locked) return;
    const { name, link } = locked;
    const unlocked = await new Promise<boolean>((resolve) => {
      const timer = setTimeout(resolve, timeout, false).unref();
      void this.table
        .unlock(name, link)
        .then(
          () => resolve(true),
          () => resolve(false),
        )
        .then(() => clearTimeout(timer));
    });
    if (unlocked) link.release();
    else link.destroy();
  }

  private async lock(): Promise<string> {
    const locked = await this.table.lock().catch((error: unknown) => {
      this.onLost(false);
      throw error;
    });
    if (this.ended) {
      locked.link.destroy();
    } else {
      this.locked = locked;
      locked.link.onLost(this.lose);
      this.keepAlive(locked.link);
    }
    return locked.name;
  }

  private keepAlive(link: Link): void {
    if (this.ended) return;
    const send = () => void link.query('SELECT 1').then(() => this.keepAlive(link), this.lose);
    this.timer = setTimeout(send, KEEP_ALIVE).unref();
  }

  private readonly lose = (): void => {
    const locked = this.end();
    if (!locked) return;
    locked.link.destroy();
    this.onLost(true);
  };

  private end(): Pin['locked'] {
    const { locked } = this;
    this.ended = true;
    this.locked = undefined;
    clearTimeout(this.timer);
    return locked;
  }
}
