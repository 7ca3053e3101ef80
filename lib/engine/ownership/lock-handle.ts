import type { Duration } from '../../core/validation.js';

// Declared for apps whose `lib` setting predates `await using`.
declare global {
  interface SymbolConstructor {
    readonly asyncDispose: unique symbol;
  }
}

export interface TransferOptions {
  /** How long the key stays taken for the ticket. Nobody renews it. */
  ttl: Duration;
}

/** A granted lock. */
export interface LockHandle {
  /** The key; of several, the first in sorted order. */
  readonly key: string;
  readonly keys: readonly string[];
  /** Grows with each exclusive grant of `key`. Throws where the lock cannot fence. */
  readonly token: number;
  /** The token of each key. */
  readonly tokens: Readonly<Record<string, number>>;
  /** Reads the clock, so it is true to the moment. */
  readonly held: boolean;
  /** Aborts when the lock is lost. */
  readonly signal: AbortSignal;
  /** The store was down, so this lock excludes only within this process. */
  readonly degraded: boolean;
  /** Makes the lease last `ttl` from now, and keeps that length in later renewals. */
  extend(ttl: Duration): Promise<void>;
  /** Frees the lock. The first call rejects with `LockLostError` if the lock had been lost. */
  release(): Promise<void>;
  /** Ends this handle, and resolves a ticket with which any process can `adopt` the lock, once. */
  transfer(options: TransferOptions): Promise<string>;
  /** Runs `work` as the holder, so that calls nested in it re-enter. */
  run<T>(work: (lock: LockHandle) => T): Promise<Awaited<T>>;
  [Symbol.asyncDispose](): Promise<void>;
}
