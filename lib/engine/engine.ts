import { inspect } from 'node:util';
import { systemClock } from '../core/clock.js';
import type { Clock } from '../core/clock.js';
import { LockBusyError, LockUsageError } from '../core/errors.js';
import type { LockKey } from '../core/keys.js';
import { Acquirer } from './acquire/acquirer.js';
import { PendingCalls } from './acquire/pending-calls.js';
import type { Call, Plan } from './call.js';
import { createCall } from './create-call.js';
import type { CallOptions } from './create-call.js';
import { DeadlockDetector } from './deadlock/detector.js';
import { resolveEngineSettings } from './engine-options.js';
import type { EngineOptions, EngineSettings, LocalStoreOption } from './engine-options.js';
import { LockEvents } from './events.js';
import { areEqual, fitToStore, resolveSettings } from './options.js';
import type { LockOptions, LockSettings, OptionsOwner } from './options.js';
import { Handle, escaping } from './ownership/handle.js';
import type { LockHandle } from './ownership/lock-handle.js';
import { Scheduler } from './scheduler.js';
import { Shutdown } from './shutdown.js';
import { RenewalThread } from './thread/renewal-thread.js';
import { StoreSession } from './transport/store-session.js';

/** The locks of one app. The service and the decorator are thin layers over it. */
export class LockEngine {
  readonly events = new LockEvents();
  readonly sessions = new Map<string, StoreSession>();
  readonly shutdown: Shutdown;
  readonly defaultPlan: Plan;
  private readonly settings: EngineSettings;
  private readonly acquirers = new Map<StoreSession, Acquirer>();
  private lastPlan: Plan | undefined;

  constructor(
    options: EngineOptions & LocalStoreOption,
    readonly clock: Clock = systemClock,
    random = Math.random,
  ) {
    const settings = (this.settings = resolveEngineSettings(options));
    const scheduler = new Scheduler(clock);
    const pending = new PendingCalls(settings.maxWaiters);
    const deadlocks = new DeadlockDetector(this.sessions, scheduler, random);
    const thread = new RenewalThread(this.events);
    const app = { pending, deadlocks, thread, random, localStore: options.localStore };
    for (const [name, store] of settings.stores) {
      const session = new StoreSession(name, store, scheduler, this.events, settings);
      this.sessions.set(name, session);
      this.acquirers.set(session, new Acquirer(session, app));
    }
    const acquirers = [...this.acquirers.values()];
    const { shutdownTimeout } = settings;
    this.shutdown = new Shutdown(
      acquirers,
      pending,
      deadlocks,
      this.events,
      clock,
      shutdownTimeout,
    );
    this.defaultPlan = this.plan('withLock', {});
  }

  /** Logging a service must not print the stores' credentials, which are reachable from here. */
  [inspect.custom](): string {
    return '[LockEngine]';
  }

  /** Opens the connections ahead of the first lock. It waits for none of them. */
  connect(): void {
    for (const session of this.sessions.values()) session.connect();
  }

  /** `options` over the module's defaults, not yet checked against any store. */
  withDefaults(owner: OptionsOwner, options: LockOptions): LockSettings {
    return resolveSettings(owner, options, this.settings.defaults);
  }

  /** @param base What `options` are laid over, if not the module's defaults. */
  plan(owner: OptionsOwner, options: LockOptions, base?: LockSettings): Plan {
    const settings = resolveSettings(owner, options, base ?? this.settings.defaults);
    // Calls from one place have equal options, and need not each keep a copy while they hold.
    if (this.lastPlan && areEqual(settings, this.lastPlan.settings)) return this.lastPlan;
    const session = this.session(settings.store);
    const { busyStatus } = this.settings;
    return (this.lastPlan = { settings: fitToStore(settings, session.store), session, busyStatus });
  }

  session(name = this.settings.defaults.store): StoreSession {
    const session = this.sessions.get(name);
    if (session) return session;
    const known = [...this.sessions.keys()].join(', ');
    throw new LockUsageError(`No lock store is named "${name}"; the stores are ${known}`);
  }

  createCall(plan: Plan, key: LockKey, options?: CallOptions): Call {
    return createCall(plan, key, options);
  }

  /** The calls that hold a key now. */
  holders(): { call: Call; acquiredAt: number | undefined }[] {
    const frames = [...this.acquirers.values()].flatMap(({ holders }) => holders.all());
    const calls = new Set(frames.map(({ call }) => call));
    return [...calls].map((call) => ({ call, acquiredAt: call.report.acquiredAt }));
  }

  /** Gives back the leases that `lazyRelease` keeps, so that the next calls ask the store. */
  releaseKeptLeases(): void {
    for (const { cohorts } of this.acquirers.values()) cohorts.releaseKept();
  }

  /** Leaves the lock in the caller's hands. */
  acquire(call: Call): Promise<Handle> {
    call.manual = true;
    return tracked(call, this.takeHandle(call));
  }

  /** Runs `work` under the lock. `onBusy` supplies the result when the lock is not granted. */
  run<T>(
    call: Call,
    work: (lock: LockHandle) => T,
    onBusy?: (error: LockBusyError) => unknown,
  ): Promise<unknown> {
    return tracked(call, this.runLocked(call, work, onBusy));
  }

  private async takeHandle(call: Call): Promise<Handle> {
    const handle = await this.acquirers.get(call.session)!.acquire(call);
    if (handle.held || (await handle.check())) return handle;
    await handle.exit();
    throw handle.lossError('before its work began');
  }

  private async runLocked<T>(
    call: Call,
    work: (lock: LockHandle) => T,
    onBusy?: (error: LockBusyError) => unknown,
  ): Promise<unknown> {
    let handle: Handle;
    try {
      const acquired = this.acquirers.get(call.session)!.acquire(call);
      handle = acquired instanceof Handle ? acquired : await acquired;
    } catch (error) {
      const policy = call.settings.onBusy;
      if (policy === 'throw' || call.interruption || !(error instanceof LockBusyError)) throw error;
      return policy === 'skip' ? undefined : onBusy?.(error);
    }

    let result;
    try {
      result = await handle.start(work);
    } catch (error) {
      if (!(await handle.exit())) handle.recordLoss();
      throw escaping(error);
    }
    const verdict = handle.exit();
    if (verdict === true || (await verdict)) return result;
    throw handle.lossError('before its work ended', result);
  }
}

/** The promise of a nested call notes whether it is awaited. */
function tracked<T>({ awaiting }: Call, result: Promise<T>): Promise<T> {
  return awaiting ? awaiting.track(result) : result;
}
