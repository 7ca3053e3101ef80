import { isPromise } from 'node:util/types';
import type { LockMode } from '../contract/store.js';
import { invalid } from '../core/validation.js';

/** One request for a lock. Every event of that request carries the same object. */
export interface LockCall {
  /** The lock's `name`, else its template, else its masked key. Safe to log. */
  readonly label: string;
  /** The concrete keys, which may hold personal data. */
  readonly keys: readonly string[];
  readonly store: string;
  readonly mode: LockMode;
}

export type FailureReason = 'timeout' | 'error' | 'cancelled' | 'foreign' | 'skipped' | 'deadlock';

/**
 * - `stalled`: this process did not run in time to renew.
 * - `unreachable`: the store did not answer the renewals.
 * - `revoked`: the store says that the key is no longer held, as after a forced release.
 * - `expired`: a lease with `renew: false` ran out.
 * - `maxHold` and `shutdown`: the work outlasted that option, or `shutdownTimeout`.
 */
export type LossCause = 'stalled' | 'unreachable' | 'revoked' | 'expired' | 'maxHold' | 'shutdown';

export interface LockLoss {
  readonly cause: LossCause;
  readonly token: number | undefined;
  /** How long the lock had been held. */
  readonly held: number;
}

/** Times are in milliseconds. A call that only re-enters emits nothing. */
export interface LockEventMap {
  /** Followed by exactly one `acquired` or `failed`. */
  attempt: (call: LockCall) => void;
  /** Followed by exactly one `released`, also after a loss. */
  acquired: (call: LockCall, waited: number) => void;
  failed: (call: LockCall, waited: number, reason: FailureReason) => void;
  released: (call: LockCall, held: number) => void;
  lost: (call: LockCall, loss: LockLoss) => void;
  /** The store told a waiter that its turn may have come. */
  wakeup: (call: LockCall) => void;
  retry: (call: LockCall, retry: { attempt: number; delay: number; error: Error }) => void;
  degraded: (call: LockCall) => void;
  storeRequest: (store: string) => void;
  storeError: (store: string, error: Error) => void;
  circuit: (store: string, open: boolean) => void;
  /** A fault that no caller can be told of, such as one in a listener or a leader's callback. */
  warning: (message: string, error?: unknown) => void;
}

export type WorkWrapper = <T>(call: LockCall, work: () => T) => T;

const MOST_WARNINGS = 1000;

type Listener = (first: unknown, second: unknown, third: unknown) => unknown;

/** What the locks of one app are doing. Listeners run synchronously, and cannot break a lock. */
export class LockEvents {
  private readonly listeners: Record<keyof LockEventMap, readonly Listener[]> = {
    attempt: [],
    acquired: [],
    failed: [],
    released: [],
    lost: [],
    wakeup: [],
    retry: [],
    degraded: [],
    storeRequest: [],
    storeError: [],
    circuit: [],
    warning: [],
  };

  private readonly warned = new Set<string>();

  /** @internal */
  wrapper: WorkWrapper | undefined;

  /** Returns a function that removes the listener. */
  on<Name extends keyof LockEventMap>(name: Name, listener: LockEventMap[Name]): () => void {
    if (!Object.hasOwn(this.listeners, name)) throw invalid('event', 'a lock event', name);
    this.listeners[name] = [...this.listeners[name], listener as Listener];
    return () => {
      this.listeners[name] = this.listeners[name].filter((other) => other !== listener);
    };
  }

  /** Runs the work of every acquired call inside `wrapper`, as a tracer needs to. */
  wrapWork(wrapper: WorkWrapper): void {
    const inner = this.wrapper;
    this.wrapper = inner ? (call, work) => wrapper(call, () => inner(call, work)) : wrapper;
  }

  /** @internal */
  emit<Name extends keyof LockEventMap>(name: Name, ...args: Parameters<LockEventMap[Name]>): void;
  /** @internal */
  emit(name: keyof LockEventMap, first?: unknown, second?: unknown, third?: unknown): void {
    for (const listener of this.listeners[name]) {
      try {
        const result = listener(first, second, third);
        if (result && isPromise(result)) result.catch((error) => this.report(name, error));
      } catch (error) {
        this.report(name, error);
      }
    }
  }

  /** @internal */
  warnOnce(message: string): void {
    if (this.warned.has(message) || this.warned.size >= MOST_WARNINGS) return;
    this.warned.add(message);
    this.emit('warning', message);
  }

  private report(name: keyof LockEventMap, error: unknown): void {
    if (name !== 'warning') this.emit('warning', `A listener for "${name}" threw`, error);
  }
}
