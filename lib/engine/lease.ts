import type { Claim, Grant } from '../contract/store.js';
import type { Hold } from './hold.js';
import type { Settings } from './options.js';
import { Renewal } from './renewal.js';
import { UNSET } from './scheduler.js';
import type { Alarm } from './scheduler.js';
import type { Claimant, StoreLink } from './store-link.js';

/** The part of a lease that we rely on; the rest allows for clocks that run at different rates. */
export function validity(ttl: number): number {
  return ttl * 0.99 - 2;
}

const LONGEST_RETRY_PAUSE = 200;

/** The moments that `maxHold`, `holdAtLeast` and `renew: false` set. */
interface Limits {
  readonly maxHoldUntil: number;
  readonly keepUntil: number;
  /** A fixed lease is renewed only if the store gave less than this. */
  readonly fixedUntil: number;
}

const NO_LIMITS: Limits = { maxHoldUntil: Infinity, keepUntil: 0, fixedUntil: Infinity };

function limitsOf({ renew, maxHold, holdAtLeast }: Settings, askedUntil: number): Limits {
  if (renew && maxHold === Infinity && holdAtLeast === 0) return NO_LIMITS;
  const now = performance.now();
  return {
    maxHoldUntil: now + maxHold,
    keepUntil: holdAtLeast > 0 ? now + holdAtLeast : 0,
    fixedUntil: renew ? Infinity : askedUntil,
  };
}

/**
 * A granted claim and its watchdog. Its time runs on the monotonic clock, from when each request
 * was sent, so it always ends here before it ends in the store.
 */
export class Lease implements Hold, Claimant, Alarm {
  dueAt = 0;
  slot = UNSET;
  degraded = false;
  owner: Hold['owner'];
  readonly storeToken: number | undefined;
  private ttl: number;
  private validUntil = 0;
  /** When the ttl that we last asked for runs out. */
  private askedUntil: number;
  private limits: Limits;
  private renewal: Renewal | undefined;
  private lost = false;
  private revoked = false;
  private released: Promise<boolean> | undefined;

  constructor(
    private readonly link: StoreLink,
    readonly claim: Claim,
    settings: Settings,
    grant: Grant,
    since: number,
    startedAt: number,
  ) {
    this.storeToken = grant.token;
    this.ttl = settings.ttl;
    this.askedUntil = startedAt + claim.ttl;
    this.limits = limitsOf(settings, this.askedUntil);
    this.prolong(since, grant.ttl);
  }

  get token(): number | undefined {
    return this.degraded ? undefined : this.link.publicToken(this.storeToken);
  }

  get held(): boolean {
    if (this.released) return false;
    if (!this.lost && performance.now() >= this.validUntil) this.lose();
    return !this.lost;
  }

  async extend(ttl: number): Promise<boolean> {
    while (this.renewal) await this.renewal.settled();
    if (!this.held) return false;
    const now = performance.now();
    this.ttl = ttl;
    const { fixedUntil, keepUntil } = this.limits;
    if (fixedUntil !== Infinity) {
      this.limits = { ...this.limits, fixedUntil: Math.max(now + ttl, keepUntil) };
    }
    // The store may shorten the lease even if its reply never comes.
    this.validUntil = Math.min(this.validUntil, now + validity(this.ttlAt(now)));
    const fault = await this.renew().settled();
    if (fault) throw fault;
    return this.held;
  }

  async confirm(): Promise<boolean> {
    // A renewal that is already on its way says nothing about the time since it was sent.
    await this.renewal?.settled();
    if (this.held) await this.renew().settled();
    return this.released ?? !this.revoked;
  }

  release(unused = false): Promise<boolean> {
    if (this.released) return this.released;
    // After a stall, the unread reply to a renewal may yet show that the lease never lapsed.
    if (this.renewal && !this.lost && performance.now() >= this.validUntil) {
      return this.renewal.settled().then(() => this.end(unused));
    }
    return this.end(unused);
  }

  recheck(): void {
    if (this.renewal) void this.confirm();
    else if (this.held) this.renew();
  }

  revoke(): void {
    this.revoked = true;
    this.lose();
  }

  abandon(): void {
    this.lose();
    this.link.scheduler.cancel(this);
  }

  ring(): void {
    if (this.lost) void this.end(false);
    else if (this.held) this.renew();
  }

  onRenewed({ sentAt, ttl }: Renewal, given: number): void {
    this.renewal = undefined;
    if (this.released || this.lost) return;
    if (given === 0) return this.revoke();
    this.askedUntil = sentAt + ttl;
    this.prolong(sentAt, given);
  }

  onRenewalFault(): void {
    this.renewal = undefined;
    const retryAt = performance.now() + Math.min(this.ttl / 10, LONGEST_RETRY_PAUSE);
    if (this.held) this.link.scheduler.set(this, Math.min(retryAt, this.validUntil));
  }

  private end(unused: boolean): Promise<boolean> {
    if (this.released) return this.released;
    const { held } = this;
    this.link.scheduler.cancel(this);
    const reply = this.link.release(this.claim, unused ? 0 : this.limits.keepUntil);
    return (this.released = held ? reply : reply.then(() => false));
  }

  private renew(): Renewal {
    this.link.scheduler.set(this, this.validUntil);
    if (!this.renewal) {
      const now = performance.now();
      this.renewal = new Renewal(this, this.ttlAt(now), now);
      this.link.request(this.renewal, now);
    }
    return this.renewal;
  }

  private ttlAt(now: number): number {
    const { fixedUntil, keepUntil } = this.limits;
    const wanted = fixedUntil === Infinity ? this.ttl : fixedUntil - now;
    return Math.max(1, Math.ceil(Math.max(wanted, keepUntil - now)));
  }

  private prolong(since: number, given: number): void {
    const { fixedUntil, maxHoldUntil } = this.limits;
    const usable = Math.min(given, fixedUntil - since);
    this.validUntil = Math.min(since + validity(usable), maxHoldUntil);
    const isLast = since + given >= fixedUntil;
    this.link.scheduler.set(this, Math.min(isLast ? Infinity : since + given / 3, this.validUntil));
  }

  private lose(): void {
    if (this.lost || this.released) return;
    this.lost = true;
    // A store without leases would keep the key for as long as the work drags on.
    this.link.scheduler.set(this, this.askedUntil);
    this.owner?.lose();
  }
}
