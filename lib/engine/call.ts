import { inspect } from 'node:util';
import type { LockMode } from '../contract/store.js';
import { LockBusyError, LockLostError, LockStoreError, LockUsageError } from '../core/errors.js';
import type { LockCall } from './events.js';
import type { Settings } from './options.js';
import { alarm } from './scheduler.js';
import type { StoreLink } from './store-link.js';

/** Whatever a call is waiting in. */
export interface Wait {
  fail(reason: unknown): void;
}

interface Timeout {
  readonly at: number;
  readonly error: () => Error;
}

/** One request for a lock, until it is granted or refused. */
export class Call implements LockCall {
  deadline = 0;
  /** Set once the call is interrupted. */
  interruption: { readonly reason: unknown } | undefined;
  wait: Wait | undefined;
  /** Whether a running holder made this call, which may then go on while the app closes. */
  nested = false;
  /** Whether the caller gets the handle, so that its context does not own the lock. */
  manual = false;

  constructor(
    readonly keys: readonly string[],
    readonly label: string,
    readonly settings: Settings,
    readonly link: StoreLink,
    readonly signal?: AbortSignal,
  ) {}

  get store(): string {
    return this.link.name;
  }

  get mode(): LockMode {
    return this.settings.mode;
  }

  /** What a listener's logger sees, rather than the keys and the store's credentials. */
  toJSON(): object {
    return { label: this.label, store: this.store, mode: this.mode };
  }

  [inspect.custom](): object {
    return this.toJSON();
  }

  interrupt(reason: unknown): void {
    this.interruption ??= { reason };
    this.wait?.fail(reason);
  }

  throwIfInterrupted(): void {
    if (this.interruption) throw this.interruption.reason;
  }

  /**
   * Waits until `join` settles it, the timeout passes or the call is interrupted.
   * @param join Takes a place in some queue, and returns a function that gives the place up.
   */
  suspend<T>(
    join: (resume: (value: T) => void, fail: (reason: unknown) => void) => () => void,
    timeout?: Timeout,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      this.throwIfInterrupted();
      const { scheduler } = this.link;
      const expiry = alarm(() => fail(timeout?.error()));
      const end = (): void => {
        this.wait = undefined;
        scheduler.cancel(expiry);
      };
      const fail = (reason: unknown): void => {
        end();
        withdraw();
        reject(reason);
      };
      const withdraw = join((value) => {
        end();
        resolve(value);
      }, fail);
      this.wait = { fail };
      if (timeout) scheduler.set(expiry, timeout.at);
    });
  }

  /** Resolves after `delay` ms, unless the call is interrupted. */
  pause(delay: number): Promise<void> {
    const { scheduler } = this.link;
    return this.suspend((resume) => {
      const end = alarm(resume);
      scheduler.set(end, performance.now() + delay);
      return () => scheduler.cancel(end);
    });
  }

  /** The timeout of a wait for `key` under this call's deadline. */
  busyTimeout(key: string): Timeout {
    return { at: this.deadline, error: () => this.timedOut(key) };
  }

  timedOut(key: string): LockBusyError {
    const hint = this.link.holders.seemsToHave(key)
      ? '. It is held in this process: a call re-enters only inside its holder, and after acquire() only inside handle.run()'
      : '';
    return this.busy(key, `was not granted within ${this.settings.wait} ms${hint}`);
  }

  busy(key: string, problem: string, reason?: LockBusyError['reason']): LockBusyError {
    return new LockBusyError(this.describe(problem), key, reason, this.link.busyStatus);
  }

  unavailable(key: string, problem: string, cause?: Error): LockStoreError {
    return new LockStoreError(this.describe(`is unavailable: ${problem}`), key, cause);
  }

  lost(key: string, problem: string, result?: unknown): LockLostError {
    return new LockLostError(this.describe(`was lost ${problem}`), key, result);
  }

  misused(key: string, problem: string): LockUsageError {
    return new LockUsageError(this.describe(problem), key);
  }

  private describe(problem: string): string {
    return `Lock ${JSON.stringify(this.label)} ${problem}`;
  }
}
