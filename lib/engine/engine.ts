import { inspect } from 'node:util';
import { Acquirer } from './acquirer.js';
import { Call } from './call.js';
import type { Election } from './election.js';
import { resolveEngineSettings } from './engine-options.js';
import type { EngineOptions, EngineSettings } from './engine-options.js';
import { LockBusyError, LockUsageError } from '../core/errors.js';
import { LockEvents } from './events.js';
import { Handle, escaping } from './handle.js';
import type { LockHandle } from './handle.js';
import { maskKey } from '../core/key-mask.js';
import { orderKeys, shardOf } from '../core/keys.js';
import type { LockKey } from '../core/keys.js';
import { areEqual, checkSupport, resolveSettings } from './options.js';
import type { LockOptions, OptionsOwner, Settings } from './options.js';
import { Scheduler } from './scheduler.js';
import { Shutdown } from './shutdown.js';
import { StoreLink } from './store-link.js';

/** Checked options with their store, ready for any number of calls. */
export interface Plan {
  readonly settings: Settings;
  readonly link: StoreLink;
}

/** The locks of one app. The service and the decorator are thin layers over it. */
export class LockEngine {
  readonly events = new LockEvents();
  readonly links = new Map<string, StoreLink>();
  readonly elections = new Set<Election>();
  readonly scheduler = new Scheduler();
  readonly shutdown: Shutdown;
  readonly defaultPlan: Plan;
  private readonly settings: EngineSettings;
  private readonly acquirer: Acquirer;
  private lastPlan: Plan | undefined;

  constructor(options: EngineOptions) {
    const settings = (this.settings = resolveEngineSettings(options));
    for (const [name, store] of settings.stores) {
      this.links.set(name, new StoreLink(name, store, settings, this.scheduler, this.events));
    }
    this.acquirer = new Acquirer(settings, this.events);
    this.shutdown = new Shutdown(this, this.acquirer, settings.shutdownTimeout);
    this.defaultPlan = this.plan('withLock', {});
  }

  /** Logging a service must not print the stores' credentials, which are reachable from here. */
  [inspect.custom](): string {
    return '[LockEngine]';
  }

  /** Opens the connections ahead of the first lock. It waits for none of them. */
  connect(): void {
    for (const link of this.links.values()) link.connect();
  }

  plan(owner: OptionsOwner, options: LockOptions): Plan {
    const settings = resolveSettings(owner, options, this.settings.defaults);
    const link = this.link(settings.store);
    checkSupport(settings, link.store);
    // Calls from one place have equal options, and need not each keep a copy while they hold.
    if (!this.lastPlan || !areEqual(settings, this.lastPlan.settings))
      this.lastPlan = { settings, link };
    return this.lastPlan;
  }

  link(name = this.settings.defaults.store): StoreLink {
    const link = this.links.get(name);
    if (link) return link;
    const known = [...this.links.keys()].join(', ');
    throw new LockUsageError(`No lock store is named "${name}"; the stores are ${known}`);
  }

  createCall(
    { settings, link }: Plan,
    key: LockKey,
    shardBy?: unknown,
    signal?: AbortSignal,
  ): Call {
    const suffix = settings.shards === undefined ? '' : `:${shardOf(shardBy, settings.shards)}`;
    const keys = orderKeys(key, suffix);
    // The shard number would make the mask take a name before it for a plain word.
    const label = settings.name ?? maskKey(suffix ? keys[0]!.slice(0, -suffix.length) : keys[0]!);
    return new Call(keys, label, settings, link, signal);
  }

  /** The calls that hold a key now. */
  holders(): Set<Handle> {
    const entries = [...this.links.values()].flatMap(({ holders }) => holders.all());
    return new Set(entries.map(({ handle }) => handle));
  }

  /** Leaves the lock in the caller's hands. */
  async acquire(call: Call): Promise<Handle> {
    call.manual = true;
    const handle = await this.acquirer.acquire(call);
    if (handle.held) return handle;
    await handle.exit();
    throw handle.lossError('before its work began');
  }

  /** Runs `work` under the lock. `onBusy` supplies the result when the lock is not granted. */
  async run<T>(
    call: Call,
    work: (lock: LockHandle) => T,
    onBusy?: (error: LockBusyError) => unknown,
  ): Promise<unknown> {
    let handle: Handle;
    try {
      const acquired = this.acquirer.acquire(call);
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
      if (!(await handle.exit())) handle.lose(handle.key);
      throw escaping(error);
    }
    const verdict = handle.exit();
    if (verdict === true || (await verdict)) return result;
    throw handle.lossError('before its work ended', result);
  }
}
