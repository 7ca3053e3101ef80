import type { Answer, Claim, Grant, HeldLock, LockState } from '../../contract/store.js';
import type { StoreConnection, StoreContext } from '../../contract/store.js';
import type { KeyState } from '../kit/cas/key-state.js';
import { listenerOf } from './table.js';
import type { MemoryTable } from './table.js';

export class MemoryConnection implements StoreConnection {
  constructor(
    private readonly table: MemoryTable,
    private readonly owner: StoreContext,
  ) {}

  acquire(claim: Claim): Promise<Answer> {
    return this.update(claim.key, (state) => state.acquire(this.owner, claim));
  }

  renew({ id, key }: Claim, ttl: number): Promise<number> {
    return this.update(key, (state) => (state.renew(this.owner, id, ttl) ? ttl : 0));
  }

  release({ id, key }: Claim, linger: number): Promise<boolean> {
    return this.update(key, (state) => state.release(this.owner, id, linger));
  }

  transfer({ id, key }: Claim, ticket: string, ttl: number): Promise<boolean> {
    return this.update(key, (state) => state.transfer(this.owner, id, ticket, ttl));
  }

  adopt(claim: Claim, ticket: string): Promise<Grant | undefined> {
    return this.update(claim.key, (state) => state.adopt(this.owner, claim, ticket));
  }

  annotate({ id, key }: Claim, text: string): Promise<void> {
    return this.update(key, (state) => state.annotate(this.owner, id, text));
  }

  inspect(key: string): Promise<LockState> {
    return this.update(key, (state) => state.describe());
  }

  async *list(prefix: string): AsyncIterable<HeldLock> {
    for (const key of [...this.table.keys.keys()].filter((key) => key.startsWith(prefix))) {
      const state = await this.inspect(key);
      if (state.holders.length > 0) yield { key, ...state };
    }
  }

  forceRelease(key: string): Promise<boolean> {
    return this.update(key, (state) => {
      const evicted = state.evict();
      void Promise.resolve().then(() => {
        for (const holder of evicted) if (!holder.ticket) listenerOf(holder).lost(holder.id);
      });
      return evicted.length > 0;
    });
  }

  ping(): Promise<void> {
    return Promise.resolve();
  }

  /** Like a process that ends: its waiters are gone, and its leases run out by themselves. */
  close(): Promise<void> {
    for (const state of this.table.keys.values()) {
      state.removeWaiters(({ owner }) => owner === this.owner);
    }
    return Promise.resolve();
  }

  private update<T>(key: string, change: (state: KeyState) => T): Promise<T> {
    return Promise.resolve(this.table.update(key, this.owner.clock, change));
  }
}
