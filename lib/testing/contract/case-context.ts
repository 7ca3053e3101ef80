import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import type {
  AcquireOptions,
  AdoptOptions,
  LockHandle,
  LockKey,
  LockService,
} from '../../index.js';
import type { StoreCapabilities } from '../../contract/store.js';
import type { Fixture } from './fixture.js';
import { sleep, until } from './timing.js';

export type Case = (context: CaseContext) => Promise<void>;
export type Cases = Record<string, Case>;

export interface Waiter {
  readonly lock: Promise<LockHandle>;
  entered: boolean;
}

export const BUSY = { code: 'LOCK_BUSY' };
export const LOST = { code: 'LOCK_LOST' };
export const MISUSE = { code: 'LOCK_USAGE' };

/** What one case works with. Its methods are bound, so that a case can destructure them. */
export class CaseContext {
  /** No other case uses a key that starts with this. */
  readonly key = `contract:${randomBytes(6).toString('hex')}`;
  readonly can: StoreCapabilities;
  /** `a`, `b` and `c` stand for three processes. */
  readonly a: LockService;
  readonly b: LockService;
  readonly c: LockService;
  private readonly taken: Promise<LockHandle>[] = [];

  private constructor(
    readonly fixture: Fixture,
    /** A lease short enough to wait for. */
    readonly ttl: number,
  ) {
    this.can = fixture.can;
    [this.a, this.b, this.c] = fixture.clients;
  }

  static async run(fixture: Fixture, ttl: number, body: Case): Promise<void> {
    const context = new CaseContext(fixture, ttl);
    try {
      await body(context);
    } finally {
      await Promise.allSettled(context.taken.map(async (lock) => (await lock).release()));
    }
  }

  /** The clients in rotation. */
  readonly client = (index: number): LockService => this.fixture.clients[index % 3] as LockService;

  /** Takes a lock until the case ends, at the latest. */
  readonly hold = (client: LockService, key: LockKey, options?: AcquireOptions) => {
    const lock = client.acquire(key, options);
    this.taken.push(lock);
    return lock;
  };

  /** Adopts a lock until the case ends, at the latest. */
  readonly adopt = (client: LockService, ticket: string, options?: AdoptOptions) => {
    const lock = client.adopt(ticket, options);
    this.taken.push(lock);
    return lock;
  };

  /** Starts to wait, and resolves once the waiter has its place. */
  readonly enqueue = async (client: LockService, key: string, options?: AcquireOptions) => {
    const ahead = (await client.inspect(key)).waiters.length;
    // It stands for another process, so a holder that starts it does not wait for it.
    const lock = client.detach(() => this.hold(client, key, options));
    const waiter: Waiter = { lock, entered: false };
    waiter.lock.then(
      () => (waiter.entered = true),
      () => undefined, // The case sees the error when it awaits the lock.
    );
    await this.hasWaiters(key, ahead + 1);
    return waiter;
  };

  /** A store with no queue shows no waiters, so there a pause has to do. */
  readonly hasWaiters = async (key: string, count: number): Promise<void> => {
    if (!this.can.fifo) return sleep(50);
    await until(`${count} wait`, async () => (await this.c.inspect(key)).waiters.length === count);
  };

  readonly isBusy = async (client: LockService, key: LockKey, options?: AcquireOptions) => {
    await assert.rejects(this.hold(client, key, { ...options, wait: 0 }), BUSY);
  };

  readonly becomesFree = async (key: string): Promise<void> => {
    await until('no one holds or waits', async () => {
      const { holders, waiters } = await this.c.inspect(key);
      return holders.length + waiters.length === 0;
    });
    await (await this.hold(this.c, key)).release();
  };

  /** Whether the store lacks a capability, in which case the option must be refused. */
  readonly lacks = async (capability: keyof StoreCapabilities, options: AcquireOptions) => {
    if (this.can[capability]) return false;
    await assert.rejects(this.hold(this.a, this.key, options), MISUSE);
    return true;
  };

  /** Asserts that the tokens grow or, where the store cannot fence, that reading one throws. */
  readonly tokensGrow = (locks: readonly LockHandle[]): void => {
    let previous = -1;
    for (const lock of locks) {
      if (!this.can.fencing) {
        assert.throws(() => lock.token, MISUSE);
        continue;
      }
      assert.ok(Number.isSafeInteger(lock.token), `Token ${lock.token} is not a safe integer`);
      assert.ok(lock.token > previous, `Token ${lock.token} came after ${previous}`);
      previous = lock.token;
    }
  };
}
