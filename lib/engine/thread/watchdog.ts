import type { StoreConnection } from '../../contract/store.js';
import { LONGEST_DELAY } from '../../core/clock.js';
import { withDeadline } from '../../core/deadline.js';
import { ttlWithin } from '../lease/limits.js';
import { LONGEST_STALL, freshUntil, retryPause, validUntil } from '../lease/timing.js';
import { SharedStatus, sharedNow } from './protocol.js';
import type { WatchCommand } from './protocol.js';

/** In the worker thread: renews one lease whenever the main thread is late. */
export class Watchdog {
  private readonly status: SharedStatus;
  private notBefore = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly lease: WatchCommand,
    private readonly connection: StoreConnection,
    private readonly timeout: number,
  ) {
    this.status = new SharedStatus(lease.memory);
    void this.check();
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private async check(): Promise<void> {
    const { status, lease } = this;
    const now = sharedNow();
    const standbyAt = status.get('standbyAt');
    if (status.get('stopped') || status.get('revoked') || now >= lease.limits.maxHoldUntil) return;

    const dueAt = Math.max(standbyAt, this.notBefore);
    // A main thread that never comes back must not keep the key for ever.
    const hasGivenUp = now > standbyAt + LONGEST_STALL;
    if (now >= dueAt && !hasGivenUp) return this.renew(now).then(() => this.check());
    // The main thread may move `standbyAt` forward too, when the store gives it less than it asked.
    const pause = Math.min(hasGivenUp ? Infinity : dueAt - now, lease.ttl / 6, LONGEST_DELAY);
    this.timer = setTimeout(() => void this.check(), Math.ceil(pause));
  }

  private async renew(sentAt: number): Promise<void> {
    const { status, connection, timeout } = this;
    const { claim, token, ttl, limits } = this.lease;
    // In this order, either the main thread sees that we send or we see that it has stopped us.
    status.set('hasSent', 1);
    if (status.get('stopped')) return;
    const reply = connection.renew(claim, ttlWithin(limits, sentAt, ttl), token);
    const given = await withDeadline(reply, Math.min(timeout, ttl), () => undefined).catch(
      () => undefined,
    );
    if (given === 0) status.set('revoked', 1);
    else if (given) status.set('validUntil', validUntil(sentAt, given));
    this.notBefore = given ? freshUntil(sentAt, given) : sharedNow() + retryPause(ttl);
  }
}
