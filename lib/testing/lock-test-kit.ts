import { AssertionError } from 'node:assert';
import { inspect, isDeepStrictEqual } from 'node:util';
import { isRegExp } from 'node:util/types';
import type { LockStore } from '../contract/store.js';
import { createLockService } from '../create-lock-service.js';
import type { LockModuleOptions } from '../create-lock-service.js';
import { bindLocks } from '../nest/decorator/binding.js';
import { LockUsageError } from '../core/errors.js';
import { checkStore } from '../engine/engine-options.js';
import type { LockCall } from '../engine/events.js';
import { DEFAULT_STORE } from '../engine/options.js';
import { checkKey } from '../core/keys.js';
import { checkOptionNames, invalid } from '../core/validation.js';
import type { LockService } from '../lock.service.js';
import { limitedLike } from './limited-store.js';
import { matches, Simulation } from './simulation.js';
import type { KeyPattern } from './simulation.js';

/** The module's options. The breaker, metrics and logging are off unless you set them. */
export interface LockTestOptions extends Omit<LockModuleOptions, 'store' | 'stores'> {
  /** The app's real store. It is never opened, but the kit refuses what it would refuse. */
  store?: LockStore;
  /** The app's further stores, or only their names. Each becomes a memory store. */
  stores?: Record<string, LockStore> | readonly string[];
}

export interface BusyOptions {
  /** Callers wait for their whole `wait`, as in production. By default it runs out at once. */
  letWait?: boolean;
}

/** Puts trouble in the way of one `LockService`, and records what it locks. */
export class LockTestKit {
  private readonly grants: string[] = [];
  private readonly holders = new Set<LockCall>();

  /** @internal */
  constructor(
    readonly locks: LockService,
    private readonly simulation: Simulation,
  ) {
    locks.events.on('acquired', (call) => {
      this.grants.push(...call.keys);
      this.holders.add(call);
    });
    locks.events.on('released', (call) => this.holders.delete(call));
  }

  /** The keys of every grant so far, in order. A call that only re-enters adds nothing. */
  get taken(): string[] {
    return [...this.grants];
  }

  /** The keys that have been taken and not yet released. */
  get held(): string[] {
    return [...new Set([...this.holders].flatMap((call) => call.keys))];
  }

  /** Makes the `@DistributedLock` methods of an instance from plain `new` use these locks. */
  bind<T extends object>(instance: T): T {
    bindLocks(instance, this.locks);
    return instance;
  }

  /** Keeps new callers out, as another process would. Returns a function that frees the key. */
  makeBusy(key: KeyPattern, options: BusyOptions = {}): () => void {
    checkOptionNames('makeBusy', options, ['letWait']);
    const rival = { pattern: checkPattern(key), letWait: options.letWait ?? false };
    this.simulation.rivals.add(rival);
    this.locks.engine.releaseKeptLeases();
    return () => {
      this.simulation.rivals.delete(rival);
      this.simulation.announceChange();
    };
  }

  /** Takes a held lock away: its signal aborts, and its call rejects with `LockLostError`. */
  async lose(key: KeyPattern): Promise<void> {
    checkPattern(key);
    const victims = this.held.filter((held) => matches(key, held));
    if (victims.length === 0) {
      throw new LockUsageError(
        `Cannot lose ${inspect(key)}: the held keys are ${inspect(this.held)}`,
      );
    }
    await Promise.all(victims.map((victim) => this.simulation.evict(victim)));
  }

  /** Fails new calls with `LockStoreError`. Returns a function that brings the store back. */
  takeStoreDown(): () => void {
    this.locks.engine.releaseKeptLeases();
    this.simulation.down = true;
    return () => {
      this.simulation.down = false;
      this.simulation.announceChange();
    };
  }

  /** Asserts that exactly these keys were taken, in this order. */
  assertTaken(...keys: string[]): void {
    assertKeys('taken', this.taken, keys);
  }

  /** Asserts that exactly these keys are held now, in any order. */
  assertHeld(...keys: string[]): void {
    assertKeys('held', this.held.sort(), keys.sort());
  }

  /** Ends the service. A Nest testing module does this when it closes. */
  close(): Promise<void> {
    return this.locks.close();
  }
}

/** A kit with a `LockService` of its own, for tests without a Nest module. */
export function createLockTestKit(options: LockTestOptions = {}): LockTestKit {
  const simulation = new Simulation();
  return new LockTestKit(createLockService(simulatedOptions(simulation, options)), simulation);
}

/** @internal */
export function simulatedOptions(
  simulation: Simulation,
  { store, stores = [], ...options }: LockTestOptions,
): LockModuleOptions {
  if (typeof stores !== 'object' || stores === null) {
    throw invalid('stores', 'an array of names, or an object of stores', typeof stores);
  }
  const standIn = (name: string, real?: LockStore): LockStore => {
    if (real === undefined) return simulation.createStore();
    checkStore(real, name);
    return limitedLike(real, simulation.createStore());
  };
  const named: [string, LockStore?][] = Array.isArray(stores)
    ? stores.map((name: string) => [name])
    : Object.entries(stores);
  return {
    // An open breaker would make one test's outage last into the next step.
    breaker: false,
    metrics: false,
    logger: false,
    // A test that fails while it holds a lock must not also time out in its clean-up.
    shutdownTimeout: 500,
    // Fake timers can skip past a deadline before the reply is read.
    storeTimeout: '24d',
    ...options,
    store: standIn(DEFAULT_STORE, store),
    stores: Object.fromEntries(named.map(([name, real]) => [name, standIn(name, real)])),
  };
}

function checkPattern(key: KeyPattern): KeyPattern {
  return isRegExp(key) ? key : checkKey(key);
}

function assertKeys(state: string, actual: string[], expected: string[]): void {
  if (isDeepStrictEqual(actual, expected)) return;
  const message = `Expected the ${state} keys to be ${inspect(expected)}, but they are ${inspect(actual)}`;
  throw new AssertionError({ message, actual, expected, operator: 'deepStrictEqual' });
}
