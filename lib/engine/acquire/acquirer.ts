import type { LockStore } from '../../contract/store.js';
import { LockBusyError, LockStoreError } from '../../core/errors.js';
import { Awaiting } from '../awaiting.js';
import type { Call } from '../call.js';
import type { DeadlockDetector } from '../deadlock/detector.js';
import { LockEvents } from '../events.js';
import type { FailureReason } from '../events.js';
import type { Hold } from '../lease/hold.js';
import {
  currentCancellation,
  currentContext,
  holdsAnything,
  ownersOf,
} from '../ownership/context.js';
import type { Context } from '../ownership/context.js';
import { Frame } from '../ownership/frame.js';
import { Handle } from '../ownership/handle.js';
import { LocalHolders } from '../ownership/local-holders.js';
import { NestedEntry, findFrame, tryReenterAtOnce } from '../ownership/reentrancy.js';
import { Scope } from '../ownership/scope.js';
import type { RenewalThread } from '../thread/renewal-thread.js';
import { StoreSession } from '../transport/store-session.js';
import { keepTimeOf } from './cohort.js';
import { Cohorts } from './cohorts.js';
import { LeaseSource } from './lease-source.js';
import { OptimisticMultiAcquire } from './multi-key.js';
import type { PendingCalls } from './pending-calls.js';
import { takeHold } from './waiter.js';
import type { WaitOptions } from './waiter.js';

/** What the acquirers of one app have in common. */
export interface AppServices {
  readonly pending: PendingCalls;
  readonly deadlocks: DeadlockDetector;
  readonly thread: RenewalThread;
  /** Makes the in-process store of `onStoreDown: 'local'`. */
  readonly localStore: () => LockStore;
  readonly random: () => number;
}

const LONGEST_BACKOFF = 30_000;
const NO_SIGNALS: readonly AbortSignal[] = [];

/** Turns a call on one store into a handle: all of its keys or none. Read it from the top. */
export class Acquirer {
  readonly holders = new LocalHolders();
  readonly cohorts: Cohorts;
  private readonly source: LeaseSource;
  private fallback: LeaseSource | undefined;

  constructor(
    readonly session: StoreSession,
    private readonly app: AppServices,
  ) {
    this.source = new LeaseSource(session, false, app.thread);
    this.cohorts = new Cohorts(this.source);
  }

  /** Synchronous for the common nested call, which has nothing to wait for. */
  acquire(call: Call): Handle | Promise<Handle> {
    call.details.signal?.throwIfAborted();
    const handle = new Handle(call, currentContext());
    return handle.context && tryReenterAtOnce(handle) ? handle : this.enterKeys(handle);
  }

  private async enterKeys(handle: Handle): Promise<Handle> {
    const { call, context } = handle;
    const { keys } = call;
    const startedAt = this.session.clock.now();
    let pendingId = 0;
    try {
      pendingId = this.admit(handle, startedAt);
      for (let attempt = 1; ; attempt++, handle = new Handle(call, context)) {
        const ahead = keys.length > 1 ? this.lookAhead(call, context) : undefined;
        try {
          // In sorted order, so that calls which hold nothing else cannot deadlock.
          for (const key of keys) {
            const trying = ahead?.tryFrom(handle.frames.length);
            if (trying) await trying;
            let hold = ahead?.next();
            if (!hold && context) {
              handle.add(await this.enterNested(handle, key, startedAt));
              continue;
            }
            // Reading the clock is a noticeable part of a call's cost, and this reading still holds.
            const now = attempt === 1 && keys.length === 1 ? startedAt : undefined;
            hold ??= await this.take(handle, key, now);
            const frame = this.holders.enter(handle, call, hold);
            handle.add(frame instanceof Frame ? frame : await frame);
          }
          const mayHaveWaited = keys.length > 1 || this.holders.hasHadDegraded;
          const renewing = mayHaveWaited ? beginHolds(handle) : undefined;
          if (renewing) await renewing;
          call.throwIfInterrupted();
        } catch (error) {
          ahead?.giveBack();
          await this.backOff(handle, attempt, error);
          continue;
        }
        call.report.grant(handle.degraded);
        return handle;
      }
    } catch (error) {
      call.report.failure(reasonOf(call, error));
      throw error;
    } finally {
      this.app.pending.delete(pendingId);
    }
  }

  /** Starts the call's wait and returns its id among the pending calls, or throws its refusal. */
  private admit({ call, context }: Handle, now: number): number {
    const { pending } = this.app;
    const nested = context !== undefined && holdsAnything(context);
    if (context) call.awaiting = new Awaiting();
    if (!nested || needsStore(call, context)) {
      call.report.attempt(now);
      pending.checkAdmission(call, nested);
    }
    call.startDeadline(now);
    return pending.add(call, nested, signalsOf(call, nested));
  }

  /** Re-enters the key if the call's context has it, and takes it otherwise. */
  private enterNested(handle: Handle, key: string, startedAt: number): Promise<Frame> {
    const { call } = handle;
    return new NestedEntry(handle, key, async (owner) => {
      // The holder that the call counted on may have ended meanwhile.
      call.report.attempt(startedAt);
      return this.holders.enter(owner, call, await this.take(handle, key));
    }).enter();
  }

  /** Gets a hold: on a lease that this process shares, from the store, or from the fallback. */
  private take(handle: Handle, key: string, now?: number): Promise<Hold> {
    const { call } = handle;
    const starting = call.settings.renew === 'thread' && this.app.thread.prepare(call, key);
    const taken = starting
      ? starting.then(() => this.takeFromStore(handle, key))
      : this.takeFromStore(handle, key, now);
    if (call.settings.onStoreDown === 'throw') return taken;
    return taken.catch((error: unknown) => {
      if (!(error instanceof LockStoreError) || this.app.pending.isClosing) throw error;
      // The store may have used up the wait, and all but one of its waiters would be told "busy".
      if (!handle.degraded) call.startDeadline(this.session.clock.now());
      return takeHold((this.fallback ??= this.createFallback()), call, key);
    });
  }

  private takeFromStore(handle: Handle, key: string, now?: number): Promise<Hold> {
    const { call } = handle;
    const options = this.watchForDeadlock(handle);
    return this.cohorts.take(call, key, options) ?? takeHold(this.source, call, key, options, now);
  }

  /** Undoes a failed attempt and pauses before the next, or throws `error` if there is to be none. */
  private async backOff(handle: Handle, attempt: number, error: unknown): Promise<void> {
    const { call } = handle;
    const rolledBack = handle.rollBack();
    // Callers of a store that is down have waited long enough.
    if (!(error instanceof LockStoreError)) await rolledBack;

    const { retry } = call.settings;
    const passing = error instanceof LockBusyError || error instanceof LockStoreError;
    if (!retry || attempt > retry.attempts || !passing || call.interruption) throw error;

    const ceiling = Math.max(retry.delay, LONGEST_BACKOFF);
    const longest = Math.min(retry.delay * 2 ** Math.min(attempt - 1, 32), ceiling);
    const delay = Math.round(longest * (0.5 + this.app.random() / 2));
    this.session.events.emit('retry', call, { attempt, delay, error });
    await call.pause(delay);
    call.startDeadline(this.session.clock.now());
  }

  private lookAhead(call: Call, context: Context | undefined): OptimisticMultiAcquire | undefined {
    const { settings, details } = call;
    // A fallback or a second adopter could get some of the keys but not the others, and the calls
    // of a scope must see which keys are being taken for it.
    if (settings.onStoreDown === 'local' || details.ticket !== undefined) return undefined;
    if (settings.renew === 'thread') return undefined;
    if (keepTimeOf(call) > 0 || isInScope(context)) return undefined;
    // Trying a key that calls here wait for would fail or, with no queue in the store, jump them.
    const mayBeFree = (key: string) =>
      !this.source.queues.has(key) && !this.cohorts.has(key) && !findFrame(call, key, context);
    return new OptimisticMultiAcquire(this.source, call, mayBeFree);
  }

  /** Only a call that holds something can be part of a cycle. A scope may come to, by a sibling. */
  private watchForDeadlock(handle: Handle): WaitOptions | undefined {
    const { context, frames } = handle;
    if (frames.length === 0 && !(context && (holdsAnything(context) || isInScope(context))))
      return undefined;
    return { onQueued: (waiter) => this.app.deadlocks.watch(handle, waiter) };
  }

  private createFallback(): LeaseSource {
    const { name, scheduler, timeout } = this.session;
    // Events of its own, or its requests would water down the real store's error rate.
    const settings = { storeTimeout: timeout, breaker: false } as const;
    const session = new StoreSession(
      name,
      this.app.localStore(),
      scheduler,
      new LockEvents(),
      settings,
    );
    return new LeaseSource(session, true);
  }
}

function reasonOf(call: Call, error: unknown): FailureReason {
  if (call.interruption) return 'cancelled';
  if (!(error instanceof LockBusyError)) return 'error';
  return error.reason === 'timeout' && call.settings.onBusy !== 'throw' ? 'skipped' : error.reason;
}

function needsStore(call: Call, context: Context): boolean {
  return call.keys.some((key) => !findFrame(call, key, context));
}

function isInScope(context: Context | undefined): boolean {
  return ownersOf(context).some((owner) => owner instanceof Scope);
}

function signalsOf({ details: { signal } }: Call, nested: boolean): readonly AbortSignal[] {
  const cancellation = nested ? undefined : currentCancellation();
  if (!signal && !cancellation) return NO_SIGNALS;
  return [signal, cancellation].filter((one) => one !== undefined);
}

/** Starts the limits of the keys that the call has taken itself, now that it has them all. */
function beginHolds({ call, frames }: Handle): Promise<unknown> | undefined {
  let renewals: Promise<unknown>[] | undefined;
  for (const { root, hold } of frames) {
    const renewal = root.call === call && hold.begin();
    if (renewal) (renewals ??= []).push(renewal);
  }
  if (!renewals) return undefined;
  return Promise.all(renewals).catch((fault: Error) => {
    throw call.storeFailed(call.keys[0]!, fault);
  });
}
