import type { LockStore } from '../contract/store.js';
import type { BreakerOptions } from './transport/breaker.js';
import { LockUsageError } from '../core/errors.js';
import { BUILT_IN_SETTINGS, DEFAULT_STORE, resolveSettings } from './options.js';
import type { LockDefaults, LockSettings } from './options.js';
import { duration, wholeNumber } from '../core/validation.js';
import type { Duration } from '../core/validation.js';

export interface EngineOptions {
  /** Where locks live. There is no default: a forgotten store would exclude nobody. */
  store: LockStore;
  /** More stores, picked per lock with `store: 'name'`. */
  stores?: Record<string, LockStore>;
  /** Default lock options. */
  defaults?: LockDefaults;
  /** The deadline on every store request. Default 2 s. */
  storeTimeout?: Duration;
  /** The circuit breaker's thresholds, or `false` for none. */
  breaker?: BreakerOptions | boolean;
  /** How long closing waits for running holders. Default 10 s. */
  shutdownTimeout?: Duration;
  /** Past this many waiting calls in the process, a new one is busy at once. Default 100,000. */
  maxWaiters?: number;
  http?: {
    /** The status of a `LockBusyError`. Default 429. */
    busyStatus?: number;
  };
}

/** The engine imports no store, so whoever creates it supplies the one that it needs itself. */
export interface LocalStoreOption {
  /** Makes the in-process store of `onStoreDown: 'local'`. */
  localStore: () => LockStore;
}

export const ENGINE_OPTION_NAMES = [
  'store',
  'stores',
  'defaults',
  'storeTimeout',
  'breaker',
  'shutdownTimeout',
  'maxWaiters',
  'http',
] satisfies (keyof EngineOptions)[];

export interface EngineSettings {
  readonly stores: ReadonlyMap<string, LockStore>;
  readonly defaults: LockSettings;
  readonly storeTimeout: number;
  readonly breaker: BreakerOptions | false;
  readonly shutdownTimeout: number;
  readonly maxWaiters: number;
  readonly busyStatus: number;
}

export function resolveEngineSettings(options: EngineOptions): EngineSettings {
  const { store, stores = {}, defaults = {}, breaker = true, http = {} } = options;
  if (DEFAULT_STORE in stores) {
    throw new LockUsageError(`"${DEFAULT_STORE}" names the main store; pass that one as "store"`);
  }
  const allStores = new Map(Object.entries({ [DEFAULT_STORE]: store, ...stores }));
  allStores.forEach(checkStore);
  return {
    stores: allStores,
    defaults: resolveSettings('defaults', defaults, BUILT_IN_SETTINGS),
    storeTimeout: duration('storeTimeout', options.storeTimeout ?? '2s', { min: 1 }),
    breaker: breaker === true ? {} : breaker,
    shutdownTimeout: duration('shutdownTimeout', options.shutdownTimeout ?? '10s', {
      endless: true,
    }),
    maxWaiters: wholeNumber('maxWaiters', options.maxWaiters ?? 100_000, 1),
    busyStatus: wholeNumber('http.busyStatus', http.busyStatus ?? 429, 400, 599),
  };
}

export function checkStore(store: LockStore | undefined, name: string): void {
  // The value is not shown: a URL given by mistake may hold a password.
  if (typeof store?.connect !== 'function' || !store.capabilities) {
    const option = name === DEFAULT_STORE ? 'store' : `stores.${name}`;
    throw new LockUsageError(
      `Option "${option}" must be a lock store, such as redisStore(url) or memoryStore()`,
    );
  }
  // Tokens start near 2^51, so this bound keeps them safe integers.
  wholeNumber('tokenOffset', store.tokenOffset ?? 0, 0, 2 ** 52);
}
