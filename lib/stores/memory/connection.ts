import type {
  Answer,
  Claim,
  HeldLock,
  LockState,
  LockWaiter,
  StoreConnection,
  StoreContext,
} from '../../contract/store.js';
import type { KeyState, LockTable, Place } from './table.js';

export class MemoryConnection implements StoreConnection {
  constructor(
    private readonly table: LockTable,
    private readonly owner: StoreContext,
  ) {}

  acquire(claim: Claim): Promise<Answer> {
    const id = this.idOf(claim);
    return this.update(claim.key, (state): Answer => {
      const held = state.holders.get(id);
      if (held) return this.table.grant(state, held);

      const permits = state.anyHolder?.claim.permits ?? claim.permits;
      if (permits !== claim.permits) return { status: 'mismatch', permits };

      const now = performance.now();
      const place = { id, claim, owner: this.owner, since: now, expiresAt: 0, token: 0 };
      if (state.queue.size === 0 && state.admits(claim)) return this.table.grant(state, place);

      const joined = claim.queue && !state.queue.has(id);
      if (joined) state.queue.set(id, place);
      return { status: 'taken', retryIn: state.nextExpiry - now, joined };
    });
  }

  renew(claim: Claim, ttl: number): Promise<number> {
    return this.update(claim.key, (state) => {
      const holder = state.holders.get(this.idOf(claim));
      if (!holder) return 0;
      state.prolong(holder, ttl);
      return ttl;
    });
  }

  release(claim: Claim, linger: number): Promise<boolean> {
    const id = this.idOf(claim);
    return this.update(claim.key, (state) => {
      state.queue.delete(id);
      const holder = state.holders.get(id);
      if (!holder) return false;
      if (linger > 0) state.prolong(holder, linger);
      else state.holders.delete(id);
      return true;
    });
  }

  inspect(key: string): Promise<LockState> {
    return this.update(key, ({ holders, queue }) => ({
      holders: [...holders.values()].map((holder) => ({
        ...describe(holder),
        token: holder.token,
        timeLeft: Math.round(holder.expiresAt - performance.now()),
      })),
      waiters: [...queue.values()].map(describe),
    }));
  }

  async *list(prefix: string): AsyncIterable<HeldLock> {
    for (const key of [...this.table.keys.keys()].filter((key) => key.startsWith(prefix))) {
      const state = await this.inspect(key);
      if (state.holders.length > 0) yield { key, ...state };
    }
  }

  forceRelease(key: string): Promise<boolean> {
    return this.update(key, ({ holders }) => {
      const evicted = [...holders.values()];
      holders.clear();
      void Promise.resolve().then(() => {
        for (const { owner, claim } of evicted) owner.listener.lost(claim.id);
      });
      return evicted.length > 0;
    });
  }

  ping(): Promise<void> {
    return Promise.resolve();
  }

  /** Like a process that ends: its waiters are gone, and its leases run out by themselves. */
  close(): Promise<void> {
    for (const { queue } of this.table.keys.values()) {
      for (const { id, owner } of queue.values()) if (owner === this.owner) queue.delete(id);
    }
    return Promise.resolve();
  }

  private update<T>(key: string, change: (state: KeyState) => T): Promise<T> {
    return Promise.resolve(this.table.update(key, change));
  }

  private idOf(claim: Claim): string {
    return `${this.owner.session}:${claim.id}`;
  }
}

function describe({ owner: { host, pid }, claim: { mode }, since }: Place): LockWaiter {
  return { host, pid, mode, age: Math.round(performance.now() - since) };
}
