import type { Access, LockMode, LockStore } from '../contract/store.js';
import { LockUsageError } from '../core/errors.js';
import { checkOptionNames, duration, invalid, oneOf, wholeNumber } from '../core/validation.js';
import type { Duration } from '../core/validation.js';
import { LONGEST_STALL } from './lease/timing.js';

export interface RetryOptions {
  /** How many further waits follow the first. */
  attempts: number;
  /** The first pause. Each later one is twice as long, and all are jittered. Default 100 ms. */
  delay?: Duration;
}

/** The options that `LockModule` accepts as `defaults`. */
export interface LockDefaults {
  /** The longest wait. `0` tries once; `Infinity` is allowed. Default 5 s. */
  wait?: Duration;
  /** The lease length, renewed every third of it. Default 30 s. */
  ttl?: Duration;
  /** `false` gives a fixed lease. With `'thread'`, it outlasts a blocked event loop. */
  renew?: boolean | 'thread';
  /** Renewal stops after this, and the lock counts as lost. */
  maxHold?: Duration;
  /** `true` insists on FIFO order; `false` allows bounded barging, for throughput. */
  fair?: boolean;
  /**
   * The key stays taken this long from the grant, however soon the work ends.
   * Set on a lock, it makes `wait` default to 0.
   */
  holdAtLeast?: Duration;
  /** Tries again after a busy lock or a store fault. */
  retry?: RetryOptions;
  /** `'local'` falls back to a lock that excludes only within this process. */
  onStoreDown?: 'throw' | 'local';
  /** One of the module's named `stores`. */
  store?: string;
  /** The key becomes `<namespace>:<key>`. A function is called on each lock; `false` opts out. */
  namespace?: string | (() => unknown) | false;
  /** `false` never enters a hold that the calling context has; the call queues as a stranger. */
  reentrant?: boolean;
  /**
   * `true` returns without waiting for the answer to the release. With a duration, the process
   * keeps the lease for up to that long after the grant, and later calls enter with no round trip.
   */
  lazyRelease?: boolean | Duration;
}

export interface LockOptions extends LockDefaults {
  /** `'read'` shares the key with other readers. Default `'write'`. */
  mode?: LockMode;
  /** Makes the lock a semaphore with this many holders at once. */
  permits?: number;
  /** How many of the `permits` this call takes. Default 1. */
  weight?: number;
  /** Up to 256 bytes, which `inspect`, `list` and the CLI show for the holder or waiter. */
  note?: string;
  /** Locks `<key>:<n>`, where `n` is a stable hash of `shardBy`. Shards do not exclude each other. */
  shards?: number;
  /** The value that picks the shard. On the decorator, a template or a function of the arguments. */
  shardBy?: unknown;
  /** `'skip'` resolves `undefined` when the lock is busy; a function supplies the result. */
  onBusy?: 'throw' | 'skip' | ((...args: never[]) => unknown);
  /** Cancels the wait; the call rejects with the signal's reason. */
  signal?: AbortSignal;
  /** The method returns an Observable, locked from subscription to its end. Decorator only. */
  observable?: boolean;
  /** The lock's label in metrics, logs and errors. */
  name?: string;
}

/** Checked options, with defaults filled in and durations in milliseconds. */
export interface LockSettings extends Access {
  readonly wait: number;
  readonly ttl: number;
  readonly renew: boolean | 'thread';
  readonly maxHold: number;
  readonly fair: boolean | undefined;
  readonly holdAtLeast: number;
  readonly retry: { readonly attempts: number; readonly delay: number } | undefined;
  readonly onStoreDown: 'throw' | 'local';
  readonly store: string;
  readonly namespace: string | (() => unknown) | false;
  readonly reentrant: boolean;
  readonly lazyRelease: boolean | number;
  readonly weight: number;
  readonly shards: number | undefined;
  readonly onBusy: NonNullable<LockOptions['onBusy']>;
  readonly name: string | undefined;
}

export const DEFAULT_STORE = 'default';

export const BUILT_IN_SETTINGS: LockSettings = {
  wait: 5000,
  ttl: 30_000,
  renew: true,
  maxHold: Infinity,
  fair: undefined,
  holdAtLeast: 0,
  retry: undefined,
  onStoreDown: 'throw',
  store: DEFAULT_STORE,
  namespace: false,
  reentrant: true,
  lazyRelease: false,
  mode: 'write',
  permits: 1,
  weight: 1,
  shards: undefined,
  onBusy: 'throw',
  name: undefined,
};

const DEFAULTS = [
  ...'wait ttl renew maxHold fair holdAtLeast retry onStoreDown store'.split(' '),
  ...['namespace', 'reentrant', 'lazyRelease'],
];
const PER_LOCK = [...DEFAULTS, ...'mode permits weight shards shardBy name note'.split(' ')];

const OPTIONS_TAKEN_BY = {
  defaults: DEFAULTS,
  '@DistributedLock': ['key', ...PER_LOCK, 'onBusy', 'observable', 'signal', 'when'],
  withLock: [...PER_LOCK, 'onBusy', 'signal'],
  acquire: [...PER_LOCK, 'signal'],
  tryAcquire: [...PER_LOCK, 'signal'],
  elect: ['ttl', 'store', 'name', 'namespace'],
};

export type OptionsOwner = keyof typeof OPTIONS_TAKEN_BY;

/** Checks `options` and lays them over `base`. */
export function resolveSettings(
  owner: OptionsOwner,
  options: LockOptions,
  base: LockSettings,
): LockSettings {
  checkOptionNames(owner, options, OPTIONS_TAKEN_BY[owner]);
  const {
    holdAtLeast = base.holdAtLeast,
    ttl = base.ttl,
    renew = base.renew,
    maxHold = base.maxHold,
    fair = base.fair,
    onStoreDown = base.onStoreDown,
    store = base.store,
    namespace = base.namespace,
    reentrant = base.reentrant,
    lazyRelease = base.lazyRelease,
    mode = 'write',
    permits = 1,
    weight = 1,
    // A `null` from `tryAcquire` is an answer that the caller asked for, not a failure.
    onBusy = owner === 'tryAcquire' ? 'skip' : 'throw',
    shards,
    name,
  } = options;
  const kept = duration('holdAtLeast', holdAtLeast);
  const triesOnce = owner === 'tryAcquire' || (kept > 0 && options.holdAtLeast !== undefined);
  const { wait = triesOnce ? 0 : base.wait, retry = triesOnce ? undefined : base.retry } = options;

  checkCombinations(options);
  return {
    wait: duration('wait', wait, ENDLESS),
    ttl: duration('ttl', ttl, LEASE),
    renew: oneOf('renew', renew, RENEWALS),
    maxHold: duration('maxHold', maxHold, ENDLESS_LEASE),
    fair: fair === undefined ? fair : oneOf('fair', fair, BOOLEANS),
    holdAtLeast: kept,
    retry: retry === undefined ? retry : resolveRetry(retry),
    onStoreDown: oneOf('onStoreDown', onStoreDown, OUTAGE_POLICIES),
    store: text('store', store),
    namespace:
      namespace === false || typeof namespace === 'function'
        ? namespace
        : text('namespace', namespace),
    reentrant: oneOf('reentrant', reentrant, BOOLEANS),
    lazyRelease:
      typeof lazyRelease === 'boolean' ? lazyRelease : duration('lazyRelease', lazyRelease) || true,
    mode: oneOf('mode', mode, MODES),
    permits: wholeNumber('permits', permits, 1),
    weight: wholeNumber('weight', weight, 1, permits),
    shards: shards === undefined ? shards : wholeNumber('shards', shards, 1),
    onBusy: typeof onBusy === 'function' ? onBusy : oneOf('onBusy', onBusy, BUSY_POLICIES),
    name: name === undefined ? name : text('name', name),
  };
}

const ENDLESS = { endless: true };
/** A shorter lease would be over before its grant arrived. It also catches seconds given as ms. */
export const LEASE = { min: 10 };
const ENDLESS_LEASE = { min: 1, endless: true };
const BOOLEANS = [true, false];
const RENEWALS = [true, false, 'thread'] as const;
const MODES = ['write', 'read'] as const;
const BUSY_POLICIES = ['throw', 'skip'] as const;
const OUTAGE_POLICIES = ['throw', 'local'] as const;

function checkCombinations(options: LockOptions): void {
  const { mode, permits = 1, shards, shardBy, signal, observable } = options;
  if (mode === 'read' && permits !== 1) {
    throw new LockUsageError('Option "permits" cannot be combined with mode "read"');
  }
  if ((shards === undefined) !== (shardBy === undefined)) {
    throw new LockUsageError('Options "shards" and "shardBy" must be given together');
  }
  if (signal !== undefined && typeof signal?.addEventListener !== 'function') {
    throw invalid('signal', 'an AbortSignal', signal);
  }
  if (observable !== undefined) oneOf('observable', observable, BOOLEANS);
}

function resolveRetry(retry: RetryOptions): LockSettings['retry'] {
  checkOptionNames('retry', retry, ['attempts', 'delay']);
  return {
    attempts: wholeNumber('retry.attempts', retry.attempts, 0),
    delay: duration('retry.delay', retry.delay ?? 100),
  };
}

function text(option: string, value: string): string {
  if (typeof value === 'string' && value !== '') return value;
  throw invalid(option, 'a non-empty string', value);
}

export function areEqual(one: LockSettings, other: LockSettings): boolean {
  for (const name in one) {
    if (one[name as keyof LockSettings] !== other[name as keyof LockSettings]) return false;
  }
  return true;
}

/** The settings to use on `store`. Throws if it cannot honour them. */
export function fitToStore(settings: LockSettings, store: LockStore): LockSettings {
  // A store inside the process ends with it, so there a long lease does all that a thread would.
  const needsNoThread = settings.renew === 'thread' && store.capabilities.inProcess;
  const fitted = needsNoThread
    ? { ...settings, renew: true, ttl: Math.max(settings.ttl, 1.5 * LONGEST_STALL) }
    : settings;
  checkSupport(fitted, store);
  return fitted;
}

/** Refuses what `store` cannot honour. */
export function checkSupport(settings: LockSettings, store: LockStore): void {
  const { kind, capabilities, recipe } = store;
  const keepsWriteLeases = typeof settings.lazyRelease === 'number' && settings.mode === 'write';
  const unsupported =
    (settings.fair === true && !capabilities.fifo && 'fair: true') ||
    (settings.mode === 'read' && !capabilities.readLocks && "mode: 'read'") ||
    (settings.permits > 1 && !capabilities.semaphores && 'permits') ||
    (settings.renew === 'thread' && !recipe && "renew: 'thread'") ||
    (settings.weight > 1 && !capabilities.weights && 'weight') ||
    (keepsWriteLeases && capabilities.tokenSpans === false && 'lazyRelease with a duration') ||
    (settings.holdAtLeast > 0 && !capabilities.holdAtLeast && 'holdAtLeast');
  if (unsupported) throw cannotHonour(kind, unsupported);
}

const LONGEST_NOTE = 256;

export function checkNote(note: string, { kind, capabilities }: LockStore): void {
  if (typeof note !== 'string' || Buffer.byteLength(note) > LONGEST_NOTE || !note.isWellFormed()) {
    throw invalid('note', `well-formed text of up to ${LONGEST_NOTE} bytes`, note);
  }
  if (!capabilities.notes) throw cannotHonour(kind, 'note');
}

export function cannotHonour(kind: string, option: string): LockUsageError {
  return new LockUsageError(`The ${kind} store cannot honour "${option}"`);
}
