import type { Answer, Claim, Grant, StoreConnection } from '../contract/store.js';
import type { Call, Wait } from './call.js';
import { LockUsageError } from '../core/errors.js';
import type { Request } from './exchange.js';
import { Lease, validity } from './lease.js';
import { UNSET } from './scheduler.js';
import type { Alarm } from './scheduler.js';
import type { Claimant, StoreLink } from './store-link.js';

/** Asks the store for `key`, and waits for it until the call's deadline. */
export function takeLease(link: StoreLink, call: Call, key: string, tokenSpan = 1): Promise<Lease> {
  return new Promise((resolve, reject) => {
    call.throwIfInterrupted();
    Waiter.start(link, call, key, resolve, reject, tokenSpan);
  });
}

/** A claim from its first request until it becomes a lease or is given up. */
export class Waiter implements Claimant, Request<Answer>, Wait, Alarm {
  dueAt = 0;
  slot = UNSET;
  /** `asking` until the store first says that the key is taken, which starts the deadline. */
  private state: 'asking' | 'waiting' | 'done' = 'asking';
  private sentAt: number | undefined;
  private stale = false;
  private woken = false;
  private lastFault: Error | undefined;

  /** Calls `resolve` or `reject` once, later. Throws when the breaker is open. */
  static start(
    link: StoreLink,
    call: Call,
    key: string,
    resolve: (lease: Lease) => void,
    reject: (reason: unknown) => void,
    tokenSpan = 1,
  ): Waiter {
    if (link.breaker?.isOpen) throw call.unavailable(key, "its store's circuit breaker is open");
    const { mode, permits, ttl, holdAtLeast } = call.settings;
    const now = performance.now();
    const claim: Claim = {
      id: link.claimants.nextId(),
      key,
      mode,
      permits,
      ttl: Math.max(ttl, holdAtLeast),
      holdAtLeast,
      queue: call.deadline > now,
      tokenSpan,
    };
    const waiter = new Waiter(link, call, claim, resolve, reject);
    link.claimants.set(claim.id, waiter);
    call.wait = waiter;
    waiter.ask(now);
    return waiter;
  }

  private constructor(
    private readonly link: StoreLink,
    private readonly call: Call,
    readonly claim: Claim,
    private readonly resolve: (lease: Lease) => void,
    private readonly reject: (reason: unknown) => void,
  ) {}

  get key(): string {
    return this.claim.key;
  }

  private ask(now: number): void {
    this.sentAt = now;
    this.stale = false;
    this.link.request(this, now);
  }

  send(connection: StoreConnection): Promise<Answer> {
    return connection.acquire(this.claim);
  }

  recheck(): void {
    if (this.sentAt === undefined) this.ask(performance.now());
    else this.stale = true;
  }

  wake(): void {
    this.link.events.emit('wakeup', this.call);
    this.woken = true;
    this.recheck();
  }

  handOver(grant: Grant, since: number): void {
    // An old message may be about a grant that has lapsed, and a short lease cannot keep the
    // promise of `holdAtLeast`. Asking again settles both.
    const now = performance.now();
    if (now >= since + grant.ttl / 2 || this.claim.holdAtLeast > 0) return this.wake();
    this.link.events.emit('wakeup', this.call);
    const lease = this.enter(grant, since, now);
    // Now, since the work may keep the watchdog from running.
    if (since + grant.ttl - now < this.claim.ttl * 0.9) lease.recheck();
  }

  onReply(answer: Answer): void {
    if (this.state === 'done') return this.onLate();
    const sentAt = this.sentAt!;
    this.sentAt = this.lastFault = undefined;

    switch (answer.status) {
      case 'granted':
        return this.onGrant(answer, sentAt);
      case 'taken':
        return this.onTaken(answer.retryIn, answer.joined);
      case 'later':
        return this.onDelay(answer.retryIn);
      case 'foreign': {
        const problem = 'cannot be taken: a foreign key with no expiry has its name in the store';
        return this.refuse(this.call.busy(this.key, problem, 'foreign'));
      }
      case 'mismatch': {
        const problem = `asks for ${this.claim.permits} permits, but is in use with ${answer.permits}`;
        return this.refuse(this.call.misused(this.key, problem));
      }
    }
  }

  onFault(fault: Error): void {
    if (this.state === 'done') return this.onLate();
    this.sentAt = undefined;
    this.lastFault = fault;
    // One that is already in line rides out a failover; the line keeps polling.
    if (this.state === 'asking') this.fail(this.faultError(fault));
  }

  /** A request that outlived the claim may have made it anew. */
  onLate(): void {
    if (!this.link.claimants.get(this.claim.id)) void this.link.release(this.claim);
  }

  ring(): void {
    if (this.state === 'asking') this.recheck();
    else this.fail(this.lastFault ? this.faultError(this.lastFault) : this.call.timedOut(this.key));
  }

  fail(reason: unknown): void {
    this.finish();
    void this.link.release(this.claim);
    this.reject(reason);
  }

  private onGrant(grant: Grant, sentAt: number): void {
    const now = performance.now();
    if (now >= sentAt + validity(grant.ttl)) {
      if (now < this.call.deadline) return this.ask(now);
      return this.fail(this.call.unavailable(this.key, 'its store answered after the ttl'));
    }
    const foundByPoll = this.state === 'waiting' && !this.woken;
    this.enter(grant, sentAt, sentAt);
    // Whatever kept this waiter from being told may have done so to the next.
    if (foundByPoll) this.link.lines.poll(this.key);
  }

  private onTaken(retryIn: number | undefined, joined = false): void {
    const { lines, scheduler } = this.link;
    if (!this.claim.queue) return this.refuse(this.call.timedOut(this.key));
    const passedOver = joined && this.state === 'waiting' && lines.oldest(this.key) === this;
    if (this.state === 'asking') scheduler.set(this, this.call.deadline);
    this.state = 'waiting';
    lines.join(this, retryIn);
    if (passedOver) lines.waitersOf(this.key).forEach((other) => other !== this && other.recheck());
    if (this.stale) this.recheck();
    else this.woken = false;
  }

  private onDelay(retryIn: number): void {
    if (this.state === 'waiting') return this.link.lines.join(this, retryIn);
    const now = performance.now();
    // A delay that `reconnected` cut short was credited in full already.
    this.call.deadline += Math.max(0, now + retryIn - Math.max(now, this.dueAt));
    this.link.scheduler.set(this, now + Math.max(retryIn, 1));
  }

  private enter(grant: Grant, since: number, startedAt: number): Lease {
    this.finish();
    const lease = new Lease(this.link, this.claim, this.call.settings, grant, since, startedAt);
    this.link.claimants.set(this.claim.id, lease);
    this.resolve(lease);
    return lease;
  }

  /** Fails on an answer that, if it was the first, left nothing in the store. */
  private refuse(error: Error): void {
    if (this.state === 'waiting') return this.fail(error);
    this.finish();
    this.link.claimants.delete(this.claim.id);
    this.reject(error);
  }

  private finish(): void {
    if (this.state === 'waiting') this.link.lines.leave(this);
    this.state = 'done';
    this.call.wait = undefined;
    this.link.scheduler.cancel(this);
  }

  private faultError(fault: Error): Error {
    if (fault instanceof LockUsageError) return fault;
    return this.call.unavailable(this.key, `its store failed (${fault.message})`, fault);
  }
}
