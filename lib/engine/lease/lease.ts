import type { Claim, Grant } from '../../contract/store.js';
import { stallBetween } from '../../core/deadline.js';
import type { LossCause } from '../events.js';
import type { LockSettings } from '../options.js';
import { UNSCHEDULED } from '../scheduler.js';
import type { Task } from '../scheduler.js';
import type { Claimant, StoreSession } from '../transport/store-session.js';
import type { Hold, HoldListener } from './hold.js';
import { NO_LIMITS, extendLimits, hasLimits, limitsFrom, ttlWithin } from './limits.js';
import { Renewal } from './renewal.js';
import type { StandbyRenewer } from './standby.js';
import { freshUntil, retryPause, validUntil } from './timing.js';
import type { Verdict } from './verdict.js';

/**
 * docs/architecture.md draws these. A lease is `unknown` when its time has run out in a stall, but
 * the unread reply to a renewal may yet show that it never lapsed.
 */
type LeaseState = 'valid' | 'unknown' | 'lost' | 'ended';

/** What a lease needs of the store that granted it. */
export interface Grantor {
  readonly session: StoreSession;
  /** Whether this is the in-process fallback. */
  readonly degraded: boolean;
  /** For `renew: 'thread'`. */
  createStandby(claim: Claim, token: number | undefined): StandbyRenewer | undefined;
  /** Told of each release that its caller does not wait for. */
  onLazyRelease(key: string, released: Promise<unknown>): void;
}

/** A granted claim, and the watchdog that renews it. */
export class Lease implements Hold, Claimant, Task {
  dueAt = 0;
  heapIndex = UNSCHEDULED;
  readonly storeToken: number | undefined;
  private readonly standby: StandbyRenewer | undefined;
  private state: LeaseState = 'valid';
  private ttl: number;
  private limits = NO_LIMITS;
  private freshUntil = 0;
  private validUntil = 0;
  /** When the ttl that we last asked for runs out. */
  private askedUntil: number;
  private renewal: Renewal | undefined;
  private lastRenewalFailed = false;
  private lossCause: LossCause | undefined;
  private listener: HoldListener | undefined;
  private verdict: Promise<boolean> | undefined;

  /**
   * @param since A time that precedes the grant.
   * @param startedAt When a fixed lease begins.
   * @param isOneOfSeveral Its call has more keys, so its limits wait for `begin`.
   */
  constructor(
    private readonly grantor: Grantor,
    readonly claim: Claim,
    private readonly settings: LockSettings,
    grant: Grant,
    since: number,
    startedAt: number,
    isOneOfSeveral: boolean,
  ) {
    this.storeToken = grant.token;
    this.ttl = settings.ttl;
    this.askedUntil = startedAt + claim.ttl;
    if (!isOneOfSeveral && hasLimits(settings))
      this.limits = limitsFrom(this.now(), settings, this.askedUntil);
    this.standby =
      settings.renew === 'thread' ? grantor.createStandby(claim, grant.token) : undefined;
    this.standby?.setTerms(this.ttl, this.limits);
    this.prolong(since, grant.ttl);
  }

  get degraded(): boolean {
    return this.grantor.degraded;
  }

  get token(): number | undefined {
    return this.degraded ? undefined : this.grantor.session.publicToken(this.storeToken);
  }

  get held(): boolean {
    return this.isHeldAt(this.now());
  }

  get isFresh(): boolean {
    return this.state === 'valid' && this.now() < Math.min(this.freshUntil, this.validUntil);
  }

  listen(listener: HoldListener | undefined): void {
    this.listener = listener;
  }

  check(): Verdict {
    if (this.held) return true;
    return this.state === 'unknown' && this.renewal!.settled().then(() => this.held);
  }

  async confirm(): Promise<boolean> {
    // A renewal that is already on its way says nothing about the time since it was sent.
    await this.renewal?.settled();
    if (this.held) await this.renew().settled();
    return this.verdict ?? this.lossCause !== 'revoked';
  }

  postponeLimits(): void {
    if (this.limits === NO_LIMITS) return;
    this.limits = NO_LIMITS;
    this.updateStandby();
    this.recheck();
  }

  begin(): Promise<unknown> | undefined {
    const now = this.now();
    const limits = (this.limits = limitsFrom(now, this.settings, now + this.claim.ttl));
    this.updateStandby();
    // The store must hear of a new end, or a crash would free the key at the old one.
    if (limits.keepUntil > 0 || limits.fixedUntil !== Infinity || !this.isFresh) {
      return this.renewAfresh();
    }
    this.shortenTo(limits.maxHoldUntil);
    return undefined;
  }

  extend(ttl: number): Promise<boolean> {
    return this.renewAfresh((now) => {
      this.ttl = ttl;
      this.limits = extendLimits(this.limits, now, ttl);
      this.updateStandby();
      // The store may shorten the lease even if its reply never comes.
      this.shortenTo(validUntil(now, ttlWithin(this.limits, now, ttl)));
    });
  }

  async transfer(ticket: string, ttl: number): Promise<boolean> {
    if (!this.held) return this.release().then(() => false);
    const { session } = this.grantor;
    const { claim } = this;
    this.stop();
    const moved = session.ask((store) => store.transfer!(claim, ticket, ttl), claim.key);
    this.verdict = moved.catch(() => true);
    let hasMoved = false;
    try {
      hasMoved = await moved;
      if (!hasMoved) this.reportLoss('revoked');
      return hasMoved;
    } finally {
      this.standby?.stop();
      if (hasMoved) session.claimants.delete(claim.id);
      else session.release(claim);
    }
  }

  release(unused = false): Promise<boolean> {
    if (this.verdict) return this.verdict;
    const now = this.now();
    if (this.isHeldAt(now)) return this.end(true, unused, now);
    const held = this.check();
    return typeof held === 'boolean'
      ? this.end(held, unused)
      : held.then((known) => this.end(known, unused));
  }

  releaseLazily(): Verdict {
    if (this.verdict) return this.verdict;
    const held = this.check();
    void this.releaseInBackground();
    return held;
  }

  /** A release that this process's next single try on the key waits for, as no caller may. */
  releaseInBackground(): Promise<boolean> {
    const verdict = this.release();
    this.grantor.onLazyRelease(this.claim.key, verdict);
    return verdict;
  }

  abandon(): void {
    this.lose('shutdown');
    this.grantor.session.scheduler.cancel(this);
  }

  recheck(): void {
    if (this.renewal) void this.confirm();
    else if (this.held) this.renew();
  }

  onRevoked(): void {
    this.lose('revoked');
  }

  onDue(firedAt: number): void {
    if (this.state === 'lost') {
      void this.end(false, false);
      return this.listener?.onLapsed();
    }
    if (this.held) return void this.renew();
    if (this.state !== 'unknown') return;
    // If the timer fired after the end, replies have been read since, and none has come in time.
    if (firedAt >= this.validUntil) this.lose(this.causeOfExpiry(firedAt));
    else this.scheduleBy(Infinity);
  }

  onRenewed({ sentAt, ttl }: Renewal, given: number): void {
    this.renewal = undefined;
    this.lastRenewalFailed = false;
    if (this.state === 'lost' || this.state === 'ended') return;
    if (given === 0) return this.onRevoked();
    this.state = 'valid';
    this.askedUntil = sentAt + ttl;
    this.prolong(sentAt, given);
  }

  onRenewalFault(): void {
    this.renewal = undefined;
    this.lastRenewalFailed = true;
    if (this.state === 'unknown') this.state = 'valid';
    if (this.held) this.scheduleBy(this.now() + retryPause(this.ttl));
  }

  private isHeldAt(now: number): boolean {
    if (this.standby) this.catchUpWith(this.standby);
    if (this.state !== 'valid') return false;
    if (now < this.validUntil) return true;
    if (this.renewal && now < this.limits.maxHoldUntil) this.state = 'unknown';
    else this.lose(this.causeOfExpiry(now));
    return false;
  }

  /** Renews with a request that leaves after now. Resolves whether the key is still held. */
  private async renewAfresh(prepare?: (now: number) => void): Promise<boolean> {
    while (this.renewal) await this.renewal.settled();
    if (!this.held) return false;
    prepare?.(this.now());
    const fault = await this.renew().settled();
    if (fault) throw fault;
    return this.held;
  }

  private renew(): Renewal {
    this.scheduleBy(Infinity);
    if (!this.renewal) {
      const now = this.now();
      this.renewal = new Renewal(this, ttlWithin(this.limits, now, this.ttl), now);
      this.grantor.session.request(this.renewal, now);
    }
    return this.renewal;
  }

  private prolong(since: number, length: number): void {
    const given = this.standby?.onRenewed(since, length) ?? length;
    const { fixedUntil, maxHoldUntil } = this.limits;
    const usable = Math.min(given, fixedUntil - since);
    this.validUntil = Math.min(validUntil(since, usable), maxHoldUntil);
    this.freshUntil = freshUntil(since, given);
    this.scheduleBy(since + given >= fixedUntil ? Infinity : this.freshUntil);
  }

  /** New terms make the standby forget its renewals, which may be all that has kept the lease. */
  private updateStandby(): void {
    if (!this.standby) return;
    this.catchUpWith(this.standby);
    if (this.state !== 'lost') this.standby.setTerms(this.ttl, this.limits);
  }

  private catchUpWith(standby: StandbyRenewer): void {
    if (standby.wasRevoked) return this.lose('revoked');
    const until = Math.min(standby.validUntil, this.limits.maxHoldUntil);
    if (until <= this.validUntil) return;
    this.validUntil = until;
    this.askedUntil = Math.max(this.askedUntil, until);
    if (this.state === 'unknown') this.state = 'valid';
  }

  private shortenTo(end: number): void {
    this.validUntil = Math.min(this.validUntil, end);
    this.scheduleBy(this.dueAt);
  }

  /** Wakes the watchdog at `time`, or when the lease runs out if that is sooner. */
  private scheduleBy(time: number): void {
    this.grantor.session.scheduler.set(this, Math.min(time, this.validUntil));
  }

  private causeOfExpiry(now: number): LossCause {
    const { maxHoldUntil, fixedUntil } = this.limits;
    if (this.validUntil >= maxHoldUntil) return 'maxHold';
    if (this.lastRenewalFailed) return 'unreachable';
    if (this.renewal) return stallBetween(this.validUntil, now) > 0 ? 'stalled' : 'unreachable';
    return fixedUntil === Infinity ? 'stalled' : 'expired';
  }

  private lose(cause: LossCause): void {
    if (this.state === 'lost' || this.state === 'ended') return;
    this.state = 'lost';
    this.standby?.stop();
    // A store without leases would keep the key for as long as the work drags on.
    this.grantor.session.scheduler.set(this, this.askedUntil);
    this.reportLoss(cause);
    if (cause === 'revoked') this.listener?.onLapsed();
  }

  private reportLoss(cause: LossCause): void {
    if (this.lossCause) return;
    this.lossCause = cause;
    this.listener?.onLost(cause);
  }

  private end(held: boolean, unused: boolean, now?: number): Promise<boolean> {
    // A listener that heard of the loss may have released already.
    if (this.verdict) return this.verdict;
    this.stop();
    return (this.verdict = new Promise((resolve) => {
      this.grantor.session.release(
        this.claim,
        unused ? 0 : this.limits.keepUntil,
        (wasHeld) => {
          this.standby?.stop();
          if (!wasHeld) this.reportLoss('revoked');
          resolve(held && wasHeld);
        },
        now,
      );
    }));
  }

  /** The standby goes on until the store has answered, since a stall may hold our request up. */
  private stop(): void {
    this.state = 'ended';
    this.grantor.session.scheduler.cancel(this);
  }

  private now(): number {
    return this.grantor.session.clock.now();
  }
}
