import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { PendingReply } from '../../contract/pending-reply.js';
import type {
  Claim,
  Grant,
  LockStore,
  StoreConnection,
  StoreListener,
} from '../../contract/store.js';
import type { Clock, Timer } from '../../core/clock.js';
import { LockUsageError } from '../../core/errors.js';
import { maskKey } from '../../core/key-mask.js';
import { SlotMap } from '../../core/slot-map.js';
import { detach } from '../detach.js';
import type { LockEvents } from '../events.js';
import type { Scheduler } from '../scheduler.js';
import { Breaker } from './breaker.js';
import type { BreakerOptions } from './breaker.js';
import { Release } from './release.js';
import type { ReleaseListener } from './release.js';
import { RequestDeadlines } from './request-deadlines.js';
import { InFlightRequest } from './request.js';
import type { RequestMonitor, StoreRequest } from './request.js';

/** The waiter or lease that answers for a claim, and so gets the store's messages about it. */
export interface Claimant {
  readonly claim: Claim;
  /** Asks the store again how the claim stands. */
  recheck(): void;
  onGranted?(grant: Grant, since: number): void;
  onWake?(): void;
  /** Only a holder has it. */
  onRevoked?(): void;
  /** Stops its timers. */
  abandon?(): void;
}

export interface SessionSettings {
  readonly storeTimeout: number;
  readonly breaker: BreakerOptions | false;
}

const CLOSED = 'the app has closed';

/** One app's use of one store: every request passes through here, and gets a deadline. */
export class StoreSession implements RequestMonitor {
  readonly id = randomBytes(6).toString('hex');
  readonly claimants = new SlotMap<Claimant>();
  readonly clock: Clock;
  readonly timeout: number;
  /** Told of each key that a claim of this session has freed. */
  onFreed: ((key: string) => void) | undefined;
  onClosed: (() => void) | undefined;
  private readonly deadlines: RequestDeadlines;
  private readonly breaker: Breaker | undefined;
  private readonly postponed = new Set<Timer>();
  private connection: StoreConnection | undefined;
  private pinging: Promise<void> | undefined;
  private releasesInFlight = 0;
  private isClosed = false;

  constructor(
    readonly name: string,
    readonly store: LockStore,
    readonly scheduler: Scheduler,
    readonly events: LockEvents,
    settings: SessionSettings,
  ) {
    this.clock = scheduler.clock;
    this.timeout = settings.storeTimeout;
    this.deadlines = new RequestDeadlines(scheduler, this.timeout);
    if (!settings.breaker) return;
    const onChange = (open: boolean) => events.emit('circuit', name, open);
    this.breaker = new Breaker(settings.breaker, this.clock, () => this.ping(), onChange);
  }

  get closed(): boolean {
    return this.isClosed;
  }

  get isBreakerOpen(): boolean {
    return this.breaker?.isOpen ?? false;
  }

  /** What opened the breaker. */
  get breakerFault(): Error | undefined {
    return this.breaker?.lastFault;
  }

  /** Whether some release has not had its first answer yet. */
  get isReleasing(): boolean {
    return this.releasesInFlight > 0;
  }

  connect(): StoreConnection {
    if (this.isClosed) throw new Error(CLOSED);
    // Sockets and timers keep the context that they are made in, which must not own a lock.
    return (this.connection ??= detach(() =>
      this.store.connect({
        session: this.id,
        host: hostname(),
        pid: process.pid,
        timeout: this.timeout,
        clock: this.clock,
        listener: this.createListener(),
      }),
    ));
  }

  publicToken(token: number | undefined): number | undefined {
    return token === undefined ? token : token + (this.store.tokenOffset ?? 0);
  }

  /** Calls `onReply` or `onFault`: once, later, and within the timeout. */
  request<Reply>(request: StoreRequest<Reply>, sentAt = this.clock.now()): void {
    const inFlight = new InFlightRequest(request, sentAt, this);
    this.deadlines.start(inFlight);
    this.events.emit('storeRequest', this.name);
    PendingReply.forward(this.send(request), inFlight);
  }

  onReply<Reply>(inFlight: InFlightRequest<Reply>, reply: Reply): void {
    const { request } = inFlight;
    if (!this.deadlines.meet(inFlight)) return request.onLate?.();
    if (!request.isRelease) this.breaker?.recordSuccess();
    request.onReply(reply);
  }

  onError<Reply>(inFlight: InFlightRequest<Reply>, error: unknown): void {
    if (this.deadlines.meet(inFlight)) this.fail(inFlight.request, error);
    else inFlight.request.onLate?.();
  }

  onTimeout<Reply>({ request }: InFlightRequest<Reply>): void {
    this.fail(request, new Error(`no reply in ${this.timeout} ms`));
  }

  /** Neither keeps the process alive nor outlasts `close`. */
  requestLater<Reply>(request: StoreRequest<Reply>, delay: number): void {
    if (this.isClosed) return;
    const timer = this.clock.setTimer(() => {
      this.postponed.delete(timer);
      this.request(request);
    }, delay);
    this.postponed.add(timer);
  }

  ask<Reply>(send: StoreRequest<Reply>['send'], key?: string): Promise<Reply> {
    return new Promise((onReply, onFault) => this.request({ key, send, onReply, onFault }));
  }

  /** Callers that ask at the same time share one request. */
  ping(): Promise<void> {
    return (this.pinging ??= this.ask((connection) => connection.ping()).finally(() => {
      this.pinging = undefined;
    }));
  }

  /** Ends a claim, whether it holds or waits. A held key stays taken until `keepUntil`. */
  release(claim: Claim, keepUntil = 0, listener?: ReleaseListener, now?: number): void {
    this.claimants.delete(claim.id);
    if (this.isClosed) return listener?.(true);
    this.releasesInFlight++;
    this.request(new Release(this, claim, keepUntil, listener), now);
  }

  onReleaseAnswered(key: string, wasFreed: boolean): void {
    this.releasesInFlight--;
    if (wasFreed) this.onFreed?.(key);
  }

  /** Has a shutdown wait for `work` as it does for a release. */
  finishBeforeClose(work: Promise<void>): void {
    this.releasesInFlight++;
    void work.finally(() => this.releasesInFlight--);
  }

  async close(): Promise<void> {
    const { connection } = this;
    this.isClosed = true;
    this.connection = undefined;
    this.breaker?.stop();
    this.onClosed?.();
    for (const timer of this.postponed) timer.cancel();
    // A lost lease that nobody has released would keep the process alive until its end.
    for (const claimant of this.claimants.all()) claimant.abandon?.();
    await connection?.close().catch((error) => this.warn(sanitize(error).message));
    this.deadlines.missUpTo(Infinity);
    this.scheduler.clearIdleTimer();
  }

  private send<Reply>(request: StoreRequest<Reply>): Promise<Reply> {
    try {
      return request.send(this.connection ?? this.connect());
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private fail<Reply>(request: StoreRequest<Reply>, error: unknown): void {
    if (this.isClosed) return request.onFault(new Error(CLOSED));
    if (error instanceof LockUsageError) return request.onFault(error);
    const fault = sanitize(error, request.key);
    if (!request.isRelease) this.breaker?.recordFault(fault);
    this.events.emit('storeError', this.name, fault);
    request.onFault(fault);
  }

  private warn(message: string): void {
    this.events.emit('warning', `Lock store "${this.name}": ${message}`);
  }

  private createListener(): StoreListener {
    const { claimants } = this;
    return {
      granted: (id, grant, since) => claimants.get(id)?.onGranted?.(grant, since),
      wake: (id) => claimants.get(id)?.onWake?.(),
      lost: (id) => claimants.get(id)?.onRevoked?.(),
      reconnected: () => claimants.all().forEach((claimant) => claimant.recheck()),
      warn: (message) => this.warn(message),
    };
  }
}

/** A driver's error can carry the command, with its key or password; only the message is kept. */
export function sanitize(error: unknown, key?: string): Error {
  const { message, code } = (error ?? {}) as { message?: string; code?: string };
  const text = message || code || String(error);
  const masked = key === undefined ? text : text.replaceAll(key, () => maskKey(key));
  return Object.assign(new Error(masked), code && { code });
}
