import { memoryStore } from '../stores/memory/index.js';
import type {
  Answer,
  Claim,
  LockStore,
  StoreConnection,
  StoreListener,
} from '../contract/store.js';

/** A key, or a pattern that is tested against whole keys. */
export type KeyPattern = string | RegExp;

export function matches(pattern: KeyPattern, key: string): boolean {
  // Unlike `test`, `search` keeps no state in a global pattern.
  return typeof pattern === 'string' ? pattern === key : key.search(pattern) >= 0;
}

interface Rival {
  readonly pattern: KeyPattern;
  readonly letWait: boolean;
}

/**
 * Fake timers can skip any time at one stroke, with no chance for a renewal to be answered. So
 * every lease is ten years long; the engine still ends those with `renew: false` or `maxHold`.
 */
const LEASE = 10 * 365 * 24 * 3_600_000;

/** Memory stores, and the trouble that a test has put in their way. */
export class Simulation {
  down = false;
  readonly rivals = new Set<Rival>();
  private readonly links = new Map<StoreConnection, StoreListener>();

  createStore(): LockStore {
    const memory = memoryStore();
    return {
      ...memory,
      connect: (context) => {
        const connection = memory.connect(context);
        this.links.set(connection, context.listener);
        return this.disturb(connection);
      },
    };
  }

  /** Makes every waiter ask again now, rather than at its next poll. */
  announceChange(): void {
    for (const listener of this.links.values()) listener.reconnected();
  }

  async evict(key: string): Promise<void> {
    await Promise.all([...this.links.keys()].map((connection) => connection.forceRelease(key)));
  }

  private disturb(memory: StoreConnection): StoreConnection {
    const ifUp = <T>(request: () => Promise<T>): Promise<T> =>
      this.down ? Promise.reject(new Error('the test has taken the store down')) : request();
    return {
      acquire: (claim) => ifUp(() => this.acquire(memory, claim)),
      renew: (claim, _ttl, token) => ifUp(() => memory.renew(claim, LEASE, token)),
      release: (claim, linger) => {
        // Only the reply is lost, so that no lock outlives the outage.
        const released = memory.release(claim, linger);
        return ifUp(() => released);
      },
      transfer: (claim, ticket, ttl) => ifUp(() => memory.transfer!(claim, ticket, ttl)),
      adopt: (claim, ticket) => ifUp(() => memory.adopt!({ ...claim, ttl: LEASE }, ticket)),
      annotate: (claim, text) => ifUp(() => memory.annotate!(claim, text)),
      inspect: (key) => ifUp(() => memory.inspect(key)),
      list: (prefix) => memory.list(prefix),
      forceRelease: (key) => ifUp(() => memory.forceRelease(key)),
      ping: () => ifUp(() => memory.ping()),
      close: () => memory.close(),
    };
  }

  private acquire(memory: StoreConnection, claim: Claim): Promise<Answer> {
    const rivals = [...this.rivals].filter(({ pattern }) => matches(pattern, claim.key));
    if (rivals.length === 0) return memory.acquire({ ...claim, ttl: LEASE });
    // The engine answers a claim that may not queue as if its wait had run out.
    if (!rivals.every(({ letWait }) => letWait)) Object.assign(claim, { queue: false });
    return Promise.resolve({ status: 'taken' });
  }
}
