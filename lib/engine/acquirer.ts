import { memoryStore } from '../stores/memory/index.js';
import type { Call } from './call.js';
import { currentScope } from './context.js';
import type { EngineSettings } from './engine-options.js';
import { Entry } from './entry.js';
import { LockBusyError, LockStoreError } from '../core/errors.js';
import { LockEvents } from './events.js';
import type { FailureReason } from './events.js';
import { Handle } from './handle.js';
import { HeadStart } from './head-start.js';
import type { Hold } from './hold.js';
import { findEntry, reenter, tryReenter } from './reentrancy.js';
import { joinRelay } from './relay.js';
import { Roster } from './roster.js';
import { StoreLink } from './store-link.js';
import { takeLease } from './waiter.js';

const LONGEST_BACKOFF = 30_000;

/** Turns a call into a handle: all of its keys or none, with its retries and its fallback. */
export class Acquirer {
  private readonly pending = new Roster<Call>();
  private readonly fallbacks = new Map<StoreLink, StoreLink>();
  private closing = false;

  constructor(
    private readonly settings: EngineSettings,
    private readonly events: LockEvents,
  ) {}

  get isIdle(): boolean {
    return this.pending.size === 0;
  }

  /** Synchronous for the common nested call, which has nothing to wait for. */
  acquire(call: Call): Handle | Promise<Handle> {
    call.signal?.throwIfAborted();
    call.nested = currentScope() !== undefined;
    if (!call.nested) return this.waitFor(call, true);

    const parent = call.keys.length === 1 ? findEntry(call, call.keys[0]!) : undefined;
    const handle = new Handle(call);
    if (parent && tryReenter(handle, parent)) return handle;
    return this.waitFor(
      call,
      call.keys.some((key) => !findEntry(call, key)),
    );
  }

  /** Fails every waiting call and refuses new ones, except those of running holders. */
  refuseNewCalls(): void {
    this.closing = true;
    for (const call of this.pending.all()) {
      // One that tries once, such as a cron tick, is about to get its answer anyway.
      const triesOnce = call.settings.wait === 0 && !call.settings.retry;
      if (!call.nested && !triesOnce) call.interrupt(closingError(call));
    }
  }

  failWaitingCalls(): void {
    for (const call of this.pending.all()) call.interrupt(closingError(call));
  }

  /** @param counted Whether the call needs the store, and so shows in events. */
  private async waitFor(call: Call, counted: boolean): Promise<Handle> {
    const { link, settings, signal } = call;
    const startedAt = performance.now();
    const onAbort = signal && (() => call.interrupt(signal.reason));
    let pendingId = 0;
    if (counted) this.events.emit('attempt', call);
    try {
      if (counted) this.checkAdmission(call);
      pendingId = this.pending.add(call);
      if (onAbort) signal.addEventListener('abort', onAbort);
      call.deadline = startedAt + settings.wait;

      for (let attempt = 1; ; attempt++) {
        const handle = new Handle(call);
        const headStart = HeadStart.of(call);
        try {
          for (const key of call.keys) {
            const parent = call.nested ? findEntry(call, key) : undefined;
            if (parent) {
              await reenter(handle, parent);
              continue;
            }
            const running = headStart?.runFrom(handle.entries.length);
            if (running) await running;
            const hold = headStart?.leases.shift() ?? (await this.take(call, key));
            const entry = new Entry(handle, hold);
            if (!link.holders.tryEnter(entry)) await enterAfterOtherKind(entry);
            handle.add(entry);
          }
          call.throwIfInterrupted();
        } catch (error) {
          headStart?.giveBack();
          await this.backOff(handle, attempt, error);
          continue;
        }
        if (counted) this.announce(handle, startedAt);
        return handle;
      }
    } catch (error) {
      const waited = performance.now() - startedAt;
      if (counted) this.events.emit('failed', call, waited, reasonOf(call, error));
      throw error;
    } finally {
      this.pending.delete(pendingId);
      if (onAbort) signal.removeEventListener('abort', onAbort);
    }
  }

  private checkAdmission(call: Call): void {
    if (this.closing && !call.nested) call.interrupt(closingError(call));
    call.throwIfInterrupted();
    const { maxWaiters } = this.settings;
    if (this.pending.size < maxWaiters) return;
    throw call.busy(call.keys[0]!, `was refused: ${maxWaiters} calls already wait (maxWaiters)`);
  }

  private announce(handle: Handle, startedAt: number): void {
    handle.acquiredAt = performance.now();
    this.events.emit('acquired', handle.call, handle.acquiredAt - startedAt);
    if (handle.degraded) this.events.emit('degraded', handle.call);
  }

  private take(call: Call, key: string): Promise<Hold> {
    const taken = joinRelay(call, key) ?? takeLease(call.link, call, key);
    if (call.settings.onStoreDown === 'throw') return taken;
    return taken.catch(async (error: unknown) => {
      if (!(error instanceof LockStoreError) || this.closing) throw error;
      const lease = await takeLease(this.fallbackFor(call.link), call, key);
      lease.degraded = true;
      return lease;
    });
  }

  private fallbackFor(link: StoreLink): StoreLink {
    let fallback = this.fallbacks.get(link);
    if (!fallback) {
      // Events of its own, or its requests would water down the real store's error rate.
      const silence = new LockEvents();
      fallback = new StoreLink(link.name, memoryStore(), this.settings, link.scheduler, silence);
      this.fallbacks.set(link, fallback);
    }
    return fallback;
  }

  /** Undoes a failed attempt and pauses before the next, or throws `error` if there is to be none. */
  private async backOff(handle: Handle, attempt: number, error: unknown): Promise<void> {
    const { call } = handle;
    const rolledBack = handle.rollBack();
    // Callers of a store that is down have waited long enough.
    if (!(error instanceof LockStoreError)) await rolledBack;

    const { retry, wait } = call.settings;
    const passing = error instanceof LockBusyError || error instanceof LockStoreError;
    if (!retry || attempt > retry.attempts || !passing || call.interruption) throw error;

    const ceiling = Math.max(retry.delay, LONGEST_BACKOFF);
    const longest = Math.min(retry.delay * 2 ** Math.min(attempt - 1, 32), ceiling);
    const delay = Math.round(longest * (0.5 + Math.random() / 2));
    this.events.emit('retry', call, { attempt, delay, error });
    await call.pause(delay);
    call.deadline = performance.now() + wait;
  }
}

async function enterAfterOtherKind(entry: Entry): Promise<void> {
  try {
    await entry.handle.call.link.holders.enter(entry);
  } catch (error) {
    void entry.hold.release(true);
    throw error;
  }
}

function closingError(call: Call): LockStoreError {
  return call.unavailable(call.keys[0]!, 'the app is closing');
}

function reasonOf(call: Call, error: unknown): FailureReason {
  if (call.interruption) return 'cancelled';
  if (!(error instanceof LockBusyError)) return 'error';
  return error.reason === 'timeout' && call.settings.onBusy === 'skip' ? 'skipped' : error.reason;
}
