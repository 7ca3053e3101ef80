import type { Claim, LockStore, StoreConnection } from '../../contract/store.js';
import type { Clock } from '../../core/clock.js';
import type { StoreRequest } from './request.js';

const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 1000;
/** An unconfirmed release is sent again for at least this long. */
const RETRY_PERIOD = 60_000;

/** `held` is `false` only when the store says that the claim did not hold its key. */
export type ReleaseListener = (held: boolean, fault?: Error) => void;

interface Sender {
  readonly store: LockStore;
  readonly clock: Clock;
  requestLater(request: StoreRequest<boolean>, delay: number): void;
  /** Called once, when the first try has had its answer or has failed. */
  onReleaseAnswered(key: string, wasFreed: boolean): void;
}

/** Ends a claim. The listener hears of the first try only; further ones run in the background. */
export class Release implements StoreRequest<boolean> {
  readonly isRelease = true;
  private faults = 0;
  private giveUpAt = Infinity;

  constructor(
    private readonly sender: Sender,
    private readonly claim: Claim,
    private readonly keepUntil: number,
    private readonly listener: ReleaseListener | undefined,
  ) {}

  get key(): string {
    return this.claim.key;
  }

  send(connection: StoreConnection): Promise<boolean> {
    const { keepUntil, sender } = this;
    const linger = keepUntil && Math.max(0, Math.ceil(keepUntil - sender.clock.now()));
    return connection.release(this.claim, linger);
  }

  onReply(held: boolean): void {
    if (this.faults > 0) return;
    this.sender.onReleaseAnswered(this.key, held);
    this.listener?.(held);
  }

  onFault(fault: Error): void {
    const { sender } = this;
    const { clock } = sender;
    if (this.faults === 0) {
      sender.onReleaseAnswered(this.key, false);
      this.listener?.(true, fault);
      // A lease ends by itself; a session would keep the key for as long as it lives.
      const { sessionBound } = sender.store.capabilities;
      if (!sessionBound) this.giveUpAt = clock.now() + Math.max(this.claim.ttl, RETRY_PERIOD);
    }
    const pause = Math.min(FIRST_PAUSE * 2 ** this.faults++, LONGEST_PAUSE);
    if (clock.now() < this.giveUpAt) sender.requestLater(this, pause);
  }
}
