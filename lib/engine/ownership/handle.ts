import { inspect } from 'node:util';
import { arrayOf } from '../../core/array-of.js';
import { LockBusyError, LockStoreError, LockUsageError } from '../../core/errors.js';
import type { LockLostError } from '../../core/errors.js';
import { duration } from '../../core/validation.js';
import type { Duration } from '../../core/validation.js';
import type { Call } from '../call.js';
import { detach } from '../detach.js';
import type { LossCause } from '../events.js';
import { allHeld } from '../lease/verdict.js';
import type { Verdict } from '../lease/verdict.js';
import { LEASE } from '../options.js';
import type { StoreSession } from '../transport/store-session.js';
import { currentContext, ownersOf, runAs } from './context.js';
import type { Context } from './context.js';
import type { Frame, NestedWaiter, Owner } from './frame.js';
import type { LockHandle, TransferOptions } from './lock-handle.js';
import { Transfer } from './transfer.js';

const NO_FRAMES: Frame[] = [];
const MOST_RENEWALS = 3;

/** A call's frames, as the user sees them. */
export class Handle implements LockHandle, Owner {
  /** One for each key entered so far, in the order of `keys`. */
  frames = NO_FRAMES;
  open = true;
  awaited: Set<NestedWaiter> | undefined;
  private controller: AbortController | undefined;
  private loss: { readonly frame: Frame; readonly cause: LossCause } | undefined;
  private verdict: Verdict = true;

  /** @param context What the call was made in. */
  constructor(
    readonly call: Call,
    public context: Context | undefined,
  ) {}

  get key(): string {
    return this.call.keys[0]!;
  }

  get keys(): readonly string[] {
    return this.call.keys;
  }

  get token(): number {
    return this.tokenOf(this.frames[0]!);
  }

  get tokens(): Record<string, number> {
    return Object.fromEntries(this.frames.map((frame) => [frame.key, this.tokenOf(frame)]));
  }

  get held(): boolean {
    return this.open && this.frames.every(isHeld);
  }

  get degraded(): boolean {
    return this.frames.some(isDegraded);
  }

  get signal(): AbortSignal {
    // Made on demand, since a signal costs as much as the rest of a call.
    return (this.controller ??= new AbortController()).signal;
  }

  async extend(ttl: Duration): Promise<void> {
    const length = duration('ttl', ttl, LEASE);
    this.checkOpen('extended');
    const held = await Promise.all(this.frames.map(({ hold }) => hold.extend(length))).catch(
      (fault: Error) => Promise.reject(this.call.storeFailed(this.key, fault)),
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

  async transfer(options: TransferOptions): Promise<string> {
    this.checkOpen('transferred');
    const transfer = new Transfer(this.call, this.frames, options);
    this.close();
    const moved = transfer.send();
    // After a fault of the store the lock has been released, which is no loss.
    this.verdict = moved.catch(() => true);
    if (await moved) return transfer.ticket;
    throw this.lossError('before it could be transferred');
  }

  async run<T>(work: (lock: LockHandle) => T): Promise<Awaited<T>> {
    this.checkOpen('used');
    let result;
    try {
      result = await this.start(work);
    } catch (error) {
      throw escaping(error);
    }
    if (await (this.open ? this.check() : this.verdict)) return result;
    throw this.lossError('before its work ended', result);
  }

  /** What a logger sees, rather than the engine and the store's credentials behind the handle. */
  toJSON(): object {
    return { label: this.call.label, held: this.held, degraded: this.degraded };
  }

  [inspect.custom](): object {
    return this.toJSON();
  }

  add(frame: Frame): void {
    // V8 grows an empty array to 17 slots on the first push.
    if (this.frames === NO_FRAMES) this.frames = arrayOf(frame);
    else this.frames.push(frame);
  }

  frameOn(session: StoreSession, key: string): Frame | undefined {
    if (!this.open || this.call.session !== session) return undefined;
    const index = this.call.keys.indexOf(key);
    return index < 0 ? undefined : this.frames[index];
  }

  /** Like `held`, but where that is not known yet, it waits for the answer. */
  check(): Verdict {
    return allHeld(this.frames.map(({ hold }) => hold.check()));
  }

  /** Begins `work` as the holder, unless the lock is already gone. */
  start<T>(work: (lock: LockHandle) => T, renewals = 0): Promise<Awaited<T>> {
    if (!this.frames.every(isReady)) return this.startAfterRenewal(work, renewals);
    const { call } = this;
    const { wrapper } = call.session.events;
    if (!wrapper || call.report.acquiredAt === undefined) return runAs(this, work, this);
    return wrapper(call, () => runAs(this, work, this));
  }

  /** Leaves every key, once. */
  exit(): Verdict {
    if (!this.open) return this.verdict;
    this.close();
    this.frames.forEach(warnOfUnawaited);
    return (this.verdict = exitAll(this.frames, false));
  }

  /** Gives back the keys of a call that could not get them all. */
  rollBack(): Verdict {
    this.close();
    return exitAll(this.frames, true);
  }

  onLost(frame: Frame, cause: LossCause): void {
    if (this.loss) return;
    this.loss = { frame, cause };
    this.abort(this.call.lost(frame.key, 'before its work ended'));
  }

  abort(reason: unknown): void {
    const controller = (this.controller ??= new AbortController());
    // Listeners must not inherit the locks of whichever call noticed the loss.
    detach(() => controller.abort(reason));
  }

  /** In case only the store's last answer has shown the loss. Returns the lost key. */
  recordLoss(): string {
    const { frame = this.frames[0]!, cause = 'revoked' } = this.loss ?? {};
    this.call.report.loss(cause, frame.hold.token);
    this.onLost(frame, cause);
    return frame.key;
  }

  lossError(when: string, result?: unknown): LockLostError {
    return this.call.lost(this.recordLoss(), when, result);
  }

  /** The work of a call that was granted in the same tick may have used up this one's lease. */
  private async startAfterRenewal<T>(
    work: (lock: LockHandle) => T,
    renewals: number,
  ): Promise<Awaited<T>> {
    if (!(await this.check()) || !this.open) throw this.lossError('before its work began');
    if (renewals === MOST_RENEWALS)
      throw this.call.unavailable(this.key, 'its store did not renew it in time');
    await Promise.all(
      this.frames.filter((frame) => !isReady(frame)).map(({ hold }) => hold.confirm()),
    );
    return await this.start(work, renewals + 1);
  }

  private close(): void {
    this.open = false;
    // Or each call of an endless chain of unawaited ones would keep the one before it alive.
    this.context = undefined;
  }

  private checkOpen(action: string): void {
    if (!this.open) throw this.call.misused(this.key, `cannot be ${action} after its release`);
  }

  private tokenOf({ key, hold: { token, degraded } }: Frame): number {
    if (token !== undefined) return token;
    const { kind } = this.call.session.store;
    const reason = degraded ? 'it is degraded' : `the ${kind} store cannot fence`;
    throw this.call.misused(key, `has no fencing token: ${reason}`);
  }
}

/** The open handles of the calling context, innermost first. */
export function currentHandles(): Handle[] {
  return ownersOf(currentContext()).filter((owner) => owner instanceof Handle);
}

/** The innermost live lock of the calling context, or the one on `key`. Throws outside one. */
export function currentLock(key?: string): LockHandle {
  const handle = currentHandles().find(({ call: { keys, details } }) => {
    return (
      key === undefined || keys.includes(key) || keys.includes((details.keyPrefix ?? '') + key)
    );
  });
  if (handle) return handle;
  const missing = key === undefined ? 'a lock' : 'the lock on that key';
  throw new LockUsageError(`currentLock() was called outside ${missing}`, key);
}

/** An error of the work, on its way out. It stays the same object. */
export function escaping(error: unknown): unknown {
  if (error instanceof LockBusyError || error instanceof LockStoreError) error.markUnsafeToRetry();
  return error;
}

function isHeld({ hold }: Frame): boolean {
  return hold.held;
}

/** A nested call or a handle's `run` goes on with work that has begun already. */
function isReady({ call, root, hold }: Frame): boolean {
  return root.call === call && !call.manual ? hold.isFresh : hold.held;
}

function isDegraded({ hold }: Frame): boolean {
  return hold.degraded;
}

function exitAll(frames: Frame[], unused: boolean): Verdict {
  if (frames.length === 1) return frames[0]!.exit(unused);
  return allHeld(frames.map((frame) => frame.exit(unused)));
}

function warnOfUnawaited({ children }: Frame): void {
  for (const { call, open, owner } of children) {
    // A stream that has been unsubscribed from ends a moment later.
    if (call.manual || !open || (owner instanceof Handle && owner.signal.aborted)) continue;
    const problem =
      'was entered by a nested call that its holder did not await, so the two ran side by side. Await it, or start it with detach() or reentrant: false';
    call.session.events.warnOnce(call.describe(problem));
  }
}
