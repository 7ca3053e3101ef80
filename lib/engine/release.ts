import { Deferred } from '../core/deferred.js';
import type { Claim, StoreConnection } from '../contract/store.js';
import type { Request } from './exchange.js';
import type { StoreLink } from './store-link.js';

const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 1000;
/** An unconfirmed release is sent again for at least this long. */
const PATIENCE = 60_000;

/** Ends a claim. The caller hears of the first try only; further ones run in the background. */
export class Release implements Request<boolean> {
  readonly isRelease = true;
  readonly verdict = new Deferred<boolean>();
  private faults = 0;
  private giveUpAt = Infinity;

  constructor(
    private readonly link: StoreLink,
    private readonly claim: Claim,
    private readonly keepUntil: number,
  ) {
    link.releasing++;
  }

  get key(): string {
    return this.claim.key;
  }

  send(connection: StoreConnection): Promise<boolean> {
    const linger = this.keepUntil && Math.max(0, Math.ceil(this.keepUntil - performance.now()));
    return connection.release(this.claim, linger);
  }

  onReply(held: boolean): void {
    const { link } = this;
    // A store without a queue tells no waiter, but those in this process need not poll.
    if (held && !link.store.capabilities.fifo) link.lines.poll(this.key);
    this.report(held);
  }

  onFault(): void {
    const { link } = this;
    this.report(true);
    // A lease ends by itself; a session would keep the key for as long as it lives.
    if (this.faults === 0 && !link.store.capabilities.sessionBound) {
      this.giveUpAt = performance.now() + Math.max(this.claim.ttl, PATIENCE);
    }
    const retry = (): void => {
      if (!link.closed && performance.now() < this.giveUpAt) link.request(this);
    };
    setTimeout(retry, Math.min(FIRST_PAUSE * 2 ** this.faults++, LONGEST_PAUSE)).unref();
  }

  private report(held: boolean): void {
    if (this.faults > 0) return;
    this.link.releasing--;
    this.verdict.resolve(held);
  }
}
