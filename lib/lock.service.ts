import * as admin from './engine/admin.js';
import { adopt } from './engine/adopt.js';
import type { AdoptOptions } from './engine/adopt.js';
import type { Call } from './engine/call.js';
import { detach } from './engine/detach.js';
import { outsideSendersTransactions } from './engine/ownership/event-transactions.js';
import { runInScope } from './engine/ownership/scope.js';
import { Election } from './engine/election.js';
import type { ElectionOptions, Leadership } from './engine/election.js';
import type { LockEngine } from './engine/engine.js';
import { LockBusyError, LockUsageError } from './core/errors.js';
import type { LockEvents } from './engine/events.js';
import type { LockHandle } from './engine/ownership/lock-handle.js';
import type { LockKey } from './core/keys.js';
import type { LockOptions, OptionsOwner } from './engine/options.js';
import type { StoreSession } from './engine/transport/store-session.js';
import { checkOptionNames } from './core/validation.js';
import type { Finding, HeldLock, LockState } from './contract/store.js';

export type AcquireOptions = Omit<LockOptions, 'onBusy' | 'observable'>;
export type StoreChoice = Pick<LockOptions, 'store'>;

type Work<T> = (lock: LockHandle) => T;
type BusyHandler<T> = (error: LockBusyError) => T;

/** Takes locks from code. Inject it, or make one with `createLockService`. */
export class LockService {
  /** @internal */
  readonly engine: LockEngine;

  /** @internal */
  constructor(engine: LockEngine) {
    this.engine = engine;
  }

  /** What the locks are doing, for your own listeners. */
  get events(): LockEvents {
    return this.engine.events;
  }

  /** `'default'`, then the names of the module's `stores`. */
  get storeNames(): string[] {
    return [...this.engine.sessions.keys()];
  }

  /** Runs `work` under the lock, and resolves its result. Calls nested in it re-enter. */
  withLock<T>(
    key: LockKey,
    work: Work<T>,
    options?: AcquireOptions & { onBusy?: 'throw' },
  ): Promise<Awaited<T>>;
  withLock<T, Busy = undefined>(
    key: LockKey,
    work: Work<T>,
    options: AcquireOptions & { onBusy?: 'throw' | 'skip' | BusyHandler<Busy> },
  ): Promise<Awaited<T> | Awaited<NoInfer<Busy>>>;
  withLock(key: LockKey, work: Work<unknown>, options?: LockOptions): Promise<unknown> {
    try {
      checkCallback('withLock', work);
      const call = this.createCall('withLock', key, options);
      const onBusy = options?.onBusy as BusyHandler<unknown>;
      return this.engine.run(call, outsideSendersTransactions(work), onBusy);
    } catch (error) {
      // Not `async`, which would cost every call three more promises.
      return Promise.reject(error);
    }
  }

  /** Takes the lock, for you to release. Nested calls re-enter only inside `handle.run`. */
  acquire(key: LockKey, options?: AcquireOptions): Promise<LockHandle> {
    return this.take('acquire', key, options);
  }

  /** Like `acquire`, but resolves `null` when the lock is busy, and `wait` defaults to 0. */
  tryAcquire(key: LockKey, options: AcquireOptions = {}): Promise<LockHandle | null> {
    return this.take('tryAcquire', key, options).catch((error: unknown) => {
      if (error instanceof LockBusyError) return null;
      throw error;
    });
  }

  /**
   * Campaigns for `key`, and calls `lead` at the start of each term. The term goes on after `lead`
   * returns, until its `lock.signal` aborts on a stop or a loss.
   */
  elect(key: string, lead: Work<unknown>, options: ElectionOptions = {}): Leadership {
    checkCallback('elect', lead);
    return new Election(this.engine, key, lead, options);
  }

  /** Takes over the lock that `handle.transfer` left to `ticket`, with a higher token. */
  adopt(ticket: string, options: AdoptOptions = {}): Promise<LockHandle> {
    return adopt(this.engine, ticket, options);
  }

  /**
   * Keeps every read or write lock that `withLock` or a decorator takes inside `work` until `work`
   * settles. Put it around a transaction, so that no lock is released before the commit.
   */
  scope<T>(work: () => T): Promise<Awaited<T>> {
    if (typeof work === 'function') return runInScope(work);
    return Promise.reject(new LockUsageError('The argument of scope must be a function'));
  }

  /** Runs `work` owning no lock, for timers and consumers that a holder starts. */
  detach<T>(work: () => T): T {
    return detach(work);
  }

  /** Who holds `key` and who waits for it, in all processes. */
  async inspect(key: string, options?: StoreChoice): Promise<LockState> {
    return admin.inspect(this.sessionFor(options), key);
  }

  /** The held locks whose keys start with `prefix`. */
  list(prefix = '', options?: StoreChoice): AsyncIterable<HeldLock> {
    return admin.list(this.sessionFor(options), prefix);
  }

  /** Frees `key` under its holders, who see a loss. Resolves whether anyone held it. */
  async forceRelease(key: string, options?: StoreChoice): Promise<boolean> {
    return admin.forceRelease(this.sessionFor(options), key);
  }

  /** Resolves when the store answers. */
  async ping(options?: StoreChoice): Promise<void> {
    return admin.ping(this.sessionFor(options));
  }

  /** Checks the store for settings and data that endanger locks. */
  async diagnose(options?: StoreChoice): Promise<Finding[]> {
    return admin.diagnose(this.sessionFor(options));
  }

  /** Refuses new calls for good, and waits up to `shutdownTimeout` for running holders. */
  drain(): Promise<void> {
    return this.engine.shutdown.drain();
  }

  /** Drains, then disconnects. `LockModule` does this when the app closes. */
  close(): Promise<void> {
    return this.engine.shutdown.close();
  }

  private sessionFor(options: StoreChoice = {}): StoreSession {
    checkOptionNames('this call', options, ['store']);
    return this.engine.session(options.store);
  }

  /** Not `async`, which would await the call on behalf of a caller who may not. */
  private take(owner: OptionsOwner, key: LockKey, options?: AcquireOptions): Promise<LockHandle> {
    try {
      return this.engine.acquire(this.createCall(owner, key, options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private createCall(owner: OptionsOwner, key: LockKey, options?: LockOptions): Call {
    const { engine } = this;
    const plan = options === undefined ? engine.defaultPlan : engine.plan(owner, options);
    return engine.createCall(plan, key, options);
  }
}

function checkCallback(method: string, callback: unknown): void {
  if (typeof callback === 'function') return;
  throw new LockUsageError(`The second argument of ${method} must be a function`);
}
