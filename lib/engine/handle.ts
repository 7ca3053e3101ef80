import { inspect } from 'node:util';
import type { Call } from './call.js';
import { detach, runAs } from './context.js';
import type { Entry, Turn } from './entry.js';
import { LockBusyError, LockStoreError } from '../core/errors.js';
import type { LockLostError } from '../core/errors.js';
import { LEASE } from './options.js';
import { duration } from '../core/validation.js';
import type { Duration } from '../core/validation.js';
import { allHeld } from './verdict.js';
import type { Verdict } from './verdict.js';

// Declared for apps whose `lib` setting predates `await using`.
declare global {
  interface SymbolConstructor {
    readonly asyncDispose: unique symbol;
  }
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
  /** Runs `work` as the holder, so that calls nested in it re-enter. */
  run<T>(work: (lock: LockHandle) => T): Promise<Awaited<T>>;
  [Symbol.asyncDispose](): Promise<void>;
}

const NO_ENTRIES: Entry[] = [];

export class Handle implements LockHandle {
  /** One for each key entered so far, in the order of `keys`. */
  entries: Entry[] = NO_ENTRIES;
  open = true;
  /** When the store granted the lock. Unset for a call that only re-enters. */
  acquiredAt: number | undefined;
  /** The turns that this call, or one nested in it, is waiting for. */
  awaitedTurns: Set<Turn> | undefined;
  private controller: AbortController | undefined;
  private lostKey: string | undefined;
  private verdict: Verdict | undefined;

  constructor(readonly call: Call) {}

  get key(): string {
    return this.call.keys[0]!;
  }

  get keys(): readonly string[] {
    return this.call.keys;
  }

  get token(): number {
    return this.tokenOf(this.entries[0]!);
  }

  get tokens(): Record<string, number> {
    return Object.fromEntries(this.entries.map((entry) => [entry.key, this.tokenOf(entry)]));
  }

  get held(): boolean {
    return this.open && this.entries.every(isHeld);
  }

  get degraded(): boolean {
    return this.entries.some(({ hold }) => hold.degraded);
  }

  get signal(): AbortSignal {
    // Made on demand, since a signal costs as much as the rest of a call.
    return (this.controller ??= new AbortController()).signal;
  }

  async extend(ttl: Duration): Promise<void> {
    const length = duration('ttl', ttl, LEASE);
    this.checkOpen('extended');
    const held = await Promise.all(this.entries.map(({ hold }) => hold.extend(length))).catch(
      (fault: Error) => {
        throw this.call.unavailable(this.key, `its store failed (${fault.message})`, fault);
      },
    );
    if (held.includes(false)) throw this.lossError('before it could be extended');
  }

  async release(): Promise<void> {
    const first = this.open;
    if (!(await this.exit()) && first) throw this.lossError('before it was released');
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  async run<T>(work: (lock: LockHandle) => T): Promise<Awaited<T>> {
    this.checkOpen('used');
    let result;
    try {
      result = await this.start(work);
    } catch (error) {
      throw escaping(error);
    }
    if (this.open ? this.held : await this.exit()) return result;
    throw this.lossError('before its work ended', result);
  }

  /** What a logger sees, rather than the engine and the store's credentials behind the handle. */
  toJSON(): object {
    return { label: this.call.label, held: this.held, degraded: this.degraded };
  }

  [inspect.custom](): object {
    return this.toJSON();
  }

  add(entry: Entry): void {
    // Pushing onto an empty array would make room for seventeen.
    if (this.entries === NO_ENTRIES) this.entries = [entry];
    else this.entries.push(entry);
  }

  /** Begins `work` as the holder, unless the lock is already gone. */
  start<T>(work: (lock: LockHandle) => T): T {
    if (!this.held) throw this.lossError('before its work began');
    const { wrapper } = this.call.link.events;
    if (!wrapper || this.acquiredAt === undefined) return runAs(this, work);
    return wrapper(this.call, () => runAs(this, work));
  }

  /** Leaves every key, once. */
  exit(): Verdict {
    if (!this.open) return this.verdict ?? true;
    this.open = false;
    const verdict = exitAll(this.entries, false);
    if (this.acquiredAt !== undefined) {
      this.call.link.events.emit('released', this.call, performance.now() - this.acquiredAt);
    }
    return (this.verdict = verdict);
  }

  /** Gives back the keys of a call that could not get them all. */
  async rollBack(): Promise<void> {
    this.open = false;
    await exitAll(this.entries, true);
  }

  lose(key: string): void {
    if (this.lostKey !== undefined) return;
    this.lostKey = key;
    if (this.acquiredAt !== undefined) this.call.link.events.emit('lost', this.call);
    this.abort(this.call.lost(key, 'before its work ended'));
  }

  abort(reason: unknown): void {
    const controller = (this.controller ??= new AbortController());
    // Listeners must not inherit the locks of whichever call noticed the loss.
    detach(() => controller.abort(reason));
  }

  /** Also records the loss, which the store may have revealed only at release. */
  lossError(when: string, result?: unknown): LockLostError {
    this.lose(this.key);
    return this.call.lost(this.lostKey!, when, result);
  }

  private checkOpen(action: string): void {
    if (!this.open) throw this.call.misused(this.key, `cannot be ${action} after its release`);
  }

  private tokenOf({ hold: { token, degraded, claim } }: Entry): number {
    if (token !== undefined) return token;
    const reason = degraded
      ? 'it is degraded'
      : `the ${this.call.link.store.kind} store cannot fence`;
    throw this.call.misused(claim.key, `has no fencing token: ${reason}`);
  }
}

/** An error of the work, on its way out. It stays the same object. */
export function escaping(error: unknown): unknown {
  if (error instanceof LockBusyError || error instanceof LockStoreError) error.markUnsafeToRetry();
  return error;
}

function isHeld(entry: Entry): boolean {
  return entry.hold.held;
}

function exitAll(entries: Entry[], unused: boolean): Verdict {
  if (entries.length === 1) return entries[0]!.exit(unused);
  return allHeld(entries.map((entry) => entry.exit(unused)));
}
