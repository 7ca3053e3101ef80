import type { Answer, Claim, Finding, HeldLock, LockState } from '../../../contract/store.js';
import type { StoreConnection, StoreContext } from '../../../contract/store.js';
import { SqlFault } from '../database.js';
import type { LeaseConnection } from '../lease-connection.js';
import { Pin } from './pin.js';

/** A pin takes new claims for this long, so that steady use keeps no transaction open for ever. */
const SHARING_PERIOD = 1000;
const MOST_PINS = 4;
const CLOSE_TIMEOUT = 250;

/** Ties every hold to a row that this process keeps locked, so that a crash ends it at once. */
export class RowLockConnection implements StoreConnection {
  private readonly leases: LeaseConnection;
  private readonly mostPins: number;
  private readonly pins = new Set<Pin>();
  private readonly pinOf = new Map<number, Pin>();
  /** The claims that have asked and are neither refused nor released. */
  private readonly wanted = new Set<number>();

  constructor(
    openLeases: (context: StoreContext) => LeaseConnection,
    poolSize: number,
    private readonly context: StoreContext,
  ) {
    const { listener } = context;
    this.mostPins = Math.min(MOST_PINS, Math.floor(poolSize / 2));
    this.leases = openLeases({
      ...context,
      listener: {
        // A waiter has no pin yet: it gets one when it asks again.
        granted: (claimId) => listener.wake(claimId),
        wake: (claimId) => listener.wake(claimId),
        lost: (claimId) => listener.lost(claimId),
        reconnected: () => listener.reconnected(),
        warn: (message) => listener.warn(message),
      },
    });
  }

  async acquire(claim: Claim): Promise<Answer> {
    const { id } = claim;
    this.wanted.add(id);
    let answer = await this.leases.acquire(claim);
    // Only now, so that waiters and refused callers occupy no connection.
    if (answer.status === 'granted' && this.wanted.has(id)) {
      const pin = this.pinOf.get(id) ?? this.join(id);
      const name = await pin.name;
      if (this.wanted.has(id)) answer = await this.leases.acquire(claim, name);
      if (this.pinOf.get(id) === pin && !this.pins.has(pin)) {
        this.leave(id);
        throw new SqlFault('dropped', 'The connection with the row lock was lost');
      }
    }
    if (answer.status === 'granted') return answer;
    this.leave(id);
    if (answer.status !== 'taken' || !claim.queue) this.wanted.delete(id);
    return answer;
  }

  async renew(claim: Claim, ttl: number): Promise<number> {
    const pin = this.pinOf.get(claim.id);
    return pin && this.pins.has(pin) ? this.leases.renew(claim, ttl) : 0;
  }

  async release(claim: Claim): Promise<boolean> {
    this.wanted.delete(claim.id);
    try {
      return await this.leases.release(claim, 0);
    } finally {
      this.leave(claim.id);
    }
  }

  inspect(key: string): Promise<LockState> {
    return this.leases.inspect(key);
  }

  list(prefix: string): AsyncIterable<HeldLock> {
    return this.leases.list(prefix);
  }

  forceRelease(key: string): Promise<boolean> {
    return this.leases.forceRelease(key);
  }

  ping(): Promise<void> {
    return this.leases.ping();
  }

  diagnose(): Promise<Finding[]> {
    return this.leases.diagnose();
  }

  async close(): Promise<void> {
    this.wanted.clear();
    await Promise.all([...this.pins].map((pin) => this.unlock(pin, CLOSE_TIMEOUT)));
    await this.leases.close();
  }

  private join(claimId: number): Pin {
    let pin = [...this.pins].at(-1);
    const isOld = pin && performance.now() - pin.openedAt > SHARING_PERIOD;
    if (!pin || (isOld && this.pins.size < this.mostPins)) pin = this.openPin();
    pin.claims.add(claimId);
    this.pinOf.set(claimId, pin);
    return pin;
  }

  private openPin(): Pin {
    const pin = new Pin(this.leases.pins, (wasLocked) => {
      this.pins.delete(pin);
      for (const claimId of pin.claims) {
        if (wasLocked) this.context.listener.lost(claimId);
        else this.pinOf.delete(claimId);
      }
    });
    this.pins.add(pin);
    return pin;
  }

  private leave(claimId: number): void {
    const pin = this.pinOf.get(claimId);
    this.pinOf.delete(claimId);
    if (pin?.claims.delete(claimId) && pin.claims.size === 0) {
      void this.unlock(pin, this.context.timeout);
    }
  }

  private unlock(pin: Pin, timeout: number): Promise<void> {
    this.pins.delete(pin);
    return pin.unlock(timeout);
  }
}
