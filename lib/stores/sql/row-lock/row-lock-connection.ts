import type { Answer, Claim, Finding, HeldLock, LockState } from '../../../contract/store.js';
import type { StoreConnection, StoreContext } from '../../../contract/store.js';
import type { CasConnection } from '../../kit/cas/connection.js';
import { SqlFault } from '../database.js';
import { Pin } from './pin.js';
import type { PinTable } from './pin-table.js';

const CLOSE_TIMEOUT = 250;

/** A hold cannot both outlast a crash and end with it, so such a claim gets a plain lease. */
const outlastsCrash = (claim: Claim) => claim.holdAtLeast > 0;

/** Ties every hold to a row that this process keeps locked, so that a crash ends it at once. */
export class RowLockConnection implements StoreConnection {
  private readonly leases: CasConnection;
  /** All holds share one pin, which is given up when the last of them ends. */
  private pin?: Pin;
  private readonly pinOf = new Map<number, Pin>();
  /** The claims that have asked and are neither refused nor released. */
  private readonly wanted = new Set<number>();

  constructor(
    openLeases: (context: StoreContext) => CasConnection,
    private readonly pins: PinTable,
    private readonly context: StoreContext,
  ) {
    const { listener } = context;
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
    if (outlastsCrash(claim)) return this.leases.acquire(claim);
    const { id } = claim;
    this.wanted.add(id);
    let answer = await this.leases.acquire(claim);
    // Only now, so that waiters and refused callers occupy no connection.
    if (answer.status === 'granted' && this.wanted.has(id)) {
      const pin = this.pinOf.get(id) ?? this.join(id);
      const name = await pin.name;
      if (this.wanted.has(id)) answer = await this.leases.acquire(claim, name);
      if (this.pinOf.get(id) === pin && pin !== this.pin) {
        this.leave(id);
        throw new SqlFault('dropped', 'The connection with the row lock was lost');
      }
    }
    if (answer.status === 'granted') return answer;
    this.leave(id);
    if (answer.status !== 'taken' || !claim.queue) this.wanted.delete(id);
    return answer;
  }

  async renew(claim: Claim, ttl: number, token: number | undefined): Promise<number> {
    if (outlastsCrash(claim)) return this.leases.renew(claim, ttl, token);
    const pin = this.pinOf.get(claim.id);
    return pin && pin === this.pin ? this.leases.renew(claim, ttl, token) : 0;
  }

  async release(claim: Claim, linger: number): Promise<boolean> {
    this.wanted.delete(claim.id);
    try {
      return await this.leases.release(claim, linger);
    } finally {
      this.leave(claim.id);
    }
  }

  annotate(claim: Claim, text: string): Promise<void> {
    return this.leases.annotate(claim, text);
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
    if (this.pin) await this.unlock(this.pin, CLOSE_TIMEOUT);
    await this.leases.close();
  }

  private join(claimId: number): Pin {
    const pin = (this.pin ??= this.openPin());
    pin.claims.add(claimId);
    this.pinOf.set(claimId, pin);
    return pin;
  }

  private openPin(): Pin {
    const { listener, timeout } = this.context;
    const pin = new Pin(this.pins, timeout, {
      lost: (wasLocked) => {
        if (pin === this.pin) this.pin = undefined;
        for (const claimId of pin.claims) {
          if (wasLocked) listener.lost(claimId);
          else this.pinOf.delete(claimId);
        }
      },
      interrupted: () => listener.reconnected(),
    });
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
    if (pin === this.pin) this.pin = undefined;
    return pin.unlock(timeout);
  }
}
