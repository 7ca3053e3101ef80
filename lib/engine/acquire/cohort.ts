import { mayJoin } from '../../contract/admission.js';
import type { Access } from '../../contract/store.js';
import { Call } from '../call.js';
import type { Delegate, Suspension } from '../call.js';
import { detach } from '../detach.js';
import type { Hold } from '../lease/hold.js';
import type { Lease } from '../lease/lease.js';
import { SharedLease } from '../lease/shared-lease.js';
import { task } from '../scheduler.js';
import type { LeaseSource } from './lease-source.js';
import { takeHold } from './waiter.js';
import type { WaitOptions } from './waiter.js';

/** With `fair: false`, a lease goes back to the store after this many holders or ms, so nobody starves. */
const BARGING = { holders: 64, duration: 10 };

/** A kept lease reserves tokens in step with their use, so that they do not outrun the store's clock. */
const KEPT_TOKENS = { least: 4, growth: 4, most: 4096 };

/**
 * The calls of this process that share leases on one key. One claim waits in the store's queue for
 * all of them. With `lazyRelease` a lease is kept for later calls, even while nobody holds it.
 */
export class Cohort implements Delegate {
  /** The call that asks the store now, or did last. */
  asker: Call;
  /** How long a lease is kept, or 0 if it goes back as soon as nobody waits for it. */
  private readonly keepFor: number;
  private readonly access: Access;
  private readonly members = new Set<Suspension<Hold>>();
  private readonly expiry = task(() => this.retire());
  /** The call that waits in the store's queue for the members. */
  private proxy: Call | undefined;
  private shared: SharedLease | undefined;
  private isAsking = false;
  /** Another kind of call in this process wants the key, so the lease is not kept. */
  private yielding = false;

  /**
   * @param founder The call whose options the others share.
   * @param lastUse How many calls entered the last lease.
   */
  constructor(
    private readonly source: LeaseSource,
    private readonly founder: Call,
    private readonly key: string,
    private readonly onEnd: () => void,
    public lastUse = 0,
  ) {
    this.asker = founder;
    this.keepFor = keepTimeOf(founder);
    this.access = founder.accessTo(key);
  }

  get fault(): Error | undefined {
    return this.source.queues.faultOf(this.key);
  }

  /** Whether it has no lease, and nobody is getting one. */
  get isIdle(): boolean {
    return !this.shared && !this.isAsking && this.members.size === 0;
  }

  suits(call: Call): boolean {
    const isAlike = call.settings.ttl === this.founder.settings.ttl;
    return (
      isAlike &&
      keepTimeOf(call) === this.keepFor &&
      call.accessTo(this.key).mode === this.access.mode
    );
  }

  /** Takes the first lease as the founder's own call, under its deadline. */
  async takeFirst({ onQueued }: WaitOptions = {}): Promise<Hold> {
    try {
      const shared = this.share(await this.takeLease(this.founder, onQueued));
      const hold = shared.enter();
      this.admitMembers();
      return hold;
    } catch (error) {
      this.moveOn();
      throw error;
    }
  }

  /** Enters the current lease, if that needs no wait. */
  tryEnter(): Hold | undefined {
    const { shared } = this;
    if (!shared || this.retireIfSpent(shared)) return undefined;
    return shared.hasRoom && this.members.size === 0 ? shared.enter() : undefined;
  }

  join(call: Call): Promise<Hold> {
    return call.suspend((member) => {
      this.members.add(member);
      call.limitBehind(this, this.key, member);
      return () => this.leave(member);
    });
  }

  /** Makes way for a call that cannot be a member. */
  yieldTo(access?: Access): void {
    if (this.keepFor === 0 || (access && mayJoin(this.access, 1, access))) return;
    this.yielding = true;
    this.retire();
  }

  /** Gets the members their next lease, or ends the cohort. */
  moveOn(after?: Promise<unknown>): void {
    const { clock } = this.source.session;
    this.isAsking = false;
    // Callers whose results have just settled get the time to come back.
    const resume = () => clock.defer(() => void this.takeNext());
    detach(() => (after ? void after.then(resume) : resume()));
  }

  private async takeNext(): Promise<void> {
    if (this.members.size === 0) return this.onEnd();
    const { key, founder } = this;
    const proxy = (this.proxy = new Call([key], founder.label, founder.plan, {
      modes: founder.details.modes,
    }));
    proxy.startDeadline(0, Infinity);
    this.yielding = false;
    try {
      this.share(await this.takeLease(proxy));
      this.admitMembers();
    } catch (error) {
      if (!proxy.interruption) for (const member of [...this.members]) member.fail(error);
      this.moveOn();
    }
  }

  private async takeLease(call: Call, onQueued?: WaitOptions['onQueued']): Promise<Lease> {
    this.asker = call;
    this.isAsking = true;
    const options = { tokenSpan: this.tokensWanted(), onQueued };
    return (await takeHold(this.source, call, this.key, options)) as Lease;
  }

  private tokensWanted(): number {
    if (this.access.mode === 'read') return 1;
    if (this.keepFor === 0) return Math.min(this.members.size, BARGING.holders);
    const { least, growth, most } = KEPT_TOKENS;
    return Math.min(Math.max(least, this.members.size, this.lastUse * growth), most);
  }

  private share(lease: Lease): SharedLease {
    const { clock, scheduler } = this.source.session;
    this.proxy = undefined;
    this.isAsking = false;
    scheduler.set(this.expiry, clock.now() + (this.keepFor || BARGING.duration));
    const shared = new SharedLease(lease, lease.claim.tokenSpan, clock, () => {
      if (shared === this.shared && !this.retireIfSpent(shared)) this.admitMembers();
    });
    return (this.shared = shared);
  }

  private admitMembers(): void {
    const shared = this.shared!;
    for (const member of this.members) {
      if (!shared.hasRoom) break;
      this.members.delete(member);
      member.resume(shared.enter());
    }
    const isWanted = this.yielding || this.source.queues.has(this.key);
    if (this.keepFor > 0 ? isWanted : shared.isVacant) this.retire();
  }

  /** The clock is read, since a loop of calls that never waits gives timers no chance. */
  private retireIfSpent(shared: SharedLease): boolean {
    const isSpent = shared.isSpent || this.source.session.clock.now() >= this.expiry.dueAt;
    if (isSpent) this.retire();
    return isSpent;
  }

  private retire(): void {
    const { shared } = this;
    if (!shared) return;
    this.shared = undefined;
    this.lastUse = shared.entered;
    this.source.session.scheduler.cancel(this.expiry);
    shared.retire();
    this.moveOn(this.keepFor === 0 && shared.isVacant ? shared.released : undefined);
  }

  private leave(member: Suspension<Hold>): void {
    this.members.delete(member);
    if (this.members.size === 0) this.proxy?.interrupt(undefined);
  }
}

export function keepTimeOf({ settings: { lazyRelease } }: Call): number {
  return typeof lazyRelease === 'number' ? lazyRelease : 0;
}
