import { inspect } from 'node:util';
import type { Access, LockMode } from '../contract/store.js';
import { arrayOf } from '../core/array-of.js';
import { LockBusyError, LockLostError, LockStoreError, LockUsageError } from '../core/errors.js';
import type { Awaiting } from './awaiting.js';
import { CallReport } from './call-report.js';
import type { LockCall } from './events.js';
import type { LockSettings } from './options.js';
import { task } from './scheduler.js';
import type { StoreSession } from './transport/store-session.js';

/** Checked options with their store, ready for any number of calls. */
export interface Plan {
  readonly settings: LockSettings;
  readonly session: StoreSession;
  readonly busyStatus: number;
}

/** What differs between the calls of one plan, besides their keys. */
export interface CallDetails {
  readonly signal?: AbortSignal;
  readonly note?: string;
  /** The keys whose mode is not the call's. */
  readonly modes?: ReadonlyMap<string, LockMode>;
  /** What each key starts with, if the call has a namespace. */
  readonly keyPrefix?: string;
  /** The call takes its keys over from this ticket. */
  readonly ticket?: string;
}

/** Whatever a call is waiting in. */
export interface Wait {
  fail(reason: unknown): void;
}

/** A place in some queue in this process. */
export interface Suspension<T> extends Wait {
  resume(value: T): void;
  /** Calls `onTimeout` at `time`, unless the wait has ended by then. */
  limit(time: number, onTimeout: () => void): void;
}

/** What asks the store for a key on behalf of other calls. */
export interface Delegate {
  readonly asker: Call;
  /** Why its last request failed, if it did. */
  readonly fault?: Error;
}

interface Interruption {
  readonly reason: unknown;
}

export const READ: Access = { mode: 'read', permits: 1 };
export const EXCLUSIVE: Access = { mode: 'write', permits: 1 };
const NO_DETAILS: CallDetails = {};
const NO_WAITS: readonly Wait[] = [];

/** One request for a lock: its keys, its deadline, its interruption and the wording of its errors. */
export class Call implements LockCall {
  /** Whether the caller gets the handle, so that its context does not own the lock. */
  manual = false;
  /** Names the `keepUntilSettled` that keeps this call's locks. */
  keptBy: object | undefined;
  /** Set on a nested call that may have to wait. Any other call counts as awaited. */
  awaiting: Awaiting | undefined;
  readonly report: CallReport;
  private deadlineAt = 0;
  private excusedPeriods: [from: number, until: number][] | undefined;
  private excusedUntil = 0;
  private waits = NO_WAITS;
  private interruptedBy: Interruption | undefined;

  constructor(
    readonly keys: readonly string[],
    readonly label: string,
    readonly plan: Plan,
    readonly details = NO_DETAILS,
  ) {
    this.report = new CallReport(this, plan.session);
  }

  get settings(): LockSettings {
    return this.plan.settings;
  }

  get session(): StoreSession {
    return this.plan.session;
  }

  get store(): string {
    return this.session.name;
  }

  get mode(): LockMode {
    return this.settings.mode;
  }

  accessTo(key: string): Access {
    const mode = this.details.modes?.get(key);
    if (!mode) return this.settings;
    return mode === 'read' ? READ : EXCLUSIVE;
  }

  /** What a listener's logger sees, rather than the keys and the store's credentials. */
  toJSON(): object {
    return { label: this.label, store: this.store, mode: this.mode };
  }

  [inspect.custom](): object {
    return this.toJSON();
  }

  // Waiting

  get deadline(): number {
    return this.deadlineAt;
  }

  get interruption(): Interruption | undefined {
    return this.interruptedBy;
  }

  startDeadline(now: number, wait = this.settings.wait): void {
    this.deadlineAt = now + wait;
    this.excusedPeriods = undefined;
    this.excusedUntil = 0;
  }

  /** Keeps the time up to `until` from counting as waiting. Overlapping periods count once. */
  excuse(now: number, until: number): void {
    const from = Math.max(now, this.excusedUntil);
    if (until <= from) return;
    this.deadlineAt += until - from;
    this.excusedUntil = until;
    (this.excusedPeriods ??= []).push([from, until]);
  }

  mayWait(now: number): boolean {
    return now < this.deadlineAt && (this.settings.wait > 0 || this.deadlineAt === Infinity);
  }

  addWait(wait: Wait): void {
    this.waits = this.waits.length === 0 ? arrayOf(wait) : arrayOf(...this.waits, wait);
  }

  removeWait(wait: Wait): void {
    this.waits = this.waits.length > 1 ? this.waits.filter((other) => other !== wait) : NO_WAITS;
  }

  interrupt(reason: unknown): void {
    this.interruptedBy ??= { reason };
    this.failWaits(reason);
  }

  failWaits(reason: unknown): void {
    for (const wait of this.waits) wait.fail(reason);
  }

  throwIfInterrupted(): void {
    if (this.interruption) throw this.interruption.reason;
  }

  /**
   * Waits until the suspension is resumed or failed, or the call is interrupted.
   * @param join Takes a place in some queue, and returns a function that gives the place up.
   */
  suspend<T>(join: (suspension: Suspension<T>) => (() => void) | void): Promise<T> {
    return new Promise((resolve, reject) => {
      this.throwIfInterrupted();
      const { scheduler } = this.session;
      const timeout = task(() => undefined);
      let ended = false;
      const end = (): boolean => {
        if (ended) return false;
        this.removeWait(suspension);
        scheduler.cancel(timeout);
        return (ended = true);
      };
      const suspension: Suspension<T> = {
        resume: (value) => void (end() && resolve(value)),
        fail: (reason) => {
          if (!end()) return;
          withdraw?.();
          reject(reason);
        },
        limit: (time, onTimeout) => {
          timeout.onDue = onTimeout;
          scheduler.set(timeout, time);
        },
      };
      this.addWait(suspension);
      const withdraw = join(suspension);
    });
  }

  /** Applies the deadline to a wait in which another call asks the store on this one's behalf. */
  limitBehind(delegate: Delegate, key: string, wait: Suspension<never>): void {
    const { session } = this;
    const since = session.clock.now();
    const blameStore = (fault: Error) => wait.fail(this.storeFailed(key, fault));
    const check = (): void => {
      const { excusedPeriods = [], excusedUntil } = delegate.asker;
      for (const [from, until] of excusedPeriods) this.excuse(Math.max(since, from), until);
      // A single try still gets the store's first answer.
      const answerDue =
        this.settings.wait > 0 ? 0 : Math.max(since, excusedUntil) + session.timeout;
      const end = Math.max(this.deadlineAt, answerDue);
      if (end > session.clock.now()) wait.limit(end, check);
      else if (delegate.fault) blameStore(delegate.fault);
      // The answer to a ping tells a busy key from a store that is down.
      else session.ping().then(() => wait.fail(this.timedOut(key)), blameStore);
    };
    wait.limit(this.deadlineAt, check);
  }

  /** Resolves after `delay` ms, unless the call is interrupted. */
  pause(delay: number): Promise<void> {
    const end = this.session.clock.now() + delay;
    return this.suspend((pause) => pause.limit(end, () => pause.resume()));
  }

  // Errors

  timedOut(key: string): LockBusyError {
    const isHeldHere = this.session.claimants.sample(
      (claimant) => claimant.onRevoked !== undefined && claimant.claim.key === key,
    );
    const hint = isHeldHere
      ? '. It is held in this process: a call re-enters only inside its holder, and after acquire() only inside handle.run()'
      : '';
    return this.busy(key, `was not granted within ${this.settings.wait} ms${hint}`);
  }

  busy(key: string, problem: string, reason?: LockBusyError['reason']): LockBusyError {
    return new LockBusyError(this.describe(problem), key, reason, this.plan.busyStatus);
  }

  storeFailed(key: string, fault: Error): Error {
    if (fault instanceof LockUsageError) return fault;
    return this.unavailable(key, `its store failed (${fault.message})`, fault);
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

  describe(problem: string): string {
    return `Lock ${JSON.stringify(this.label)} ${problem}`;
  }
}
