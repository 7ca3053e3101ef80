import type { Claim } from '../../contract/store.js';
import type { Clock } from '../../core/clock.js';
import { Deferred } from '../../core/deferred.js';
import type { LossCause } from '../events.js';
import type { LockSettings } from '../options.js';
import type { Hold, HoldListener } from './hold.js';
import type { Lease } from './lease.js';
import { hasLimits } from './limits.js';
import type { Verdict } from './verdict.js';

/** Calls can share a lease only if they would each have asked for the same one. */
export function mayShareLease(settings: LockSettings, note: string | undefined): boolean {
  const { permits, renew } = settings;
  return permits === 1 && renew === true && !hasLimits(settings) && note === undefined;
}

/**
 * One lease that several calls of this process use with no round trip between them: readers
 * together, and writers in turn, each with a token of its own.
 */
export class SharedLease implements HoldListener {
  /** How many calls have entered. */
  entered = 0;
  private readonly holds = new Set<SharedHold>();
  /** It hears of a loss that shows only after everyone has left. */
  private lastToLeave: SharedHold | undefined;
  private retired = false;
  private confirmation: Deferred<boolean> | undefined;
  private lastConfirmation: Promise<boolean> | undefined;
  private readonly release = new Deferred<unknown>();

  /**
   * @param tokens How many consecutive tokens the store has reserved.
   * @param onChange Called when the last holder leaves and on a loss. It may `enter` or `retire`.
   */
  constructor(
    readonly lease: Lease,
    private readonly tokens: number,
    private readonly clock: Clock,
    private readonly onChange: () => void,
  ) {
    lease.listen(this);
  }

  get isVacant(): boolean {
    return this.holds.size === 0;
  }

  /** Whether no call will ever enter again. */
  get isSpent(): boolean {
    return this.retired || !this.lease.isFresh || (!this.isRead && this.entered >= this.tokens);
  }

  get hasRoom(): boolean {
    return this.isRead || this.isVacant;
  }

  /** Resolves when the store has answered the release. */
  get released(): Promise<unknown> {
    return this.release.promise;
  }

  get isRead(): boolean {
    return this.lease.claim.mode === 'read';
  }

  enter(): Hold {
    const { token } = this.lease;
    const hold = new SharedHold(this, token && token + (this.isRead ? 0 : this.entered));
    this.entered++;
    this.holds.add(hold);
    return hold;
  }

  /** Lets nobody else in, and gives the lease back once the last holder has left. */
  retire(): void {
    if (this.retired) return;
    this.retired = true;
    if (this.isVacant) this.giveBack();
  }

  leave(hold: SharedHold): void {
    if (!this.holds.delete(hold)) return;
    this.lastToLeave = hold;
    if (!this.isVacant) return;
    if (this.retired) this.giveBack();
    this.onChange();
  }

  /** One request answers for all who finish in the same tick; the release does, if it comes first. */
  confirm(): Promise<boolean> {
    if (!this.confirmation) {
      this.confirmation = new Deferred();
      this.lastConfirmation = this.confirmation.promise;
      this.clock.defer(() => this.confirmation && this.answer(this.lease.confirm()));
    }
    return this.confirmation.promise;
  }

  async extend(ttl: number): Promise<boolean> {
    // Later holders must get the ttl that they asked for, and other readers must keep theirs.
    this.retire();
    // A short lease could run out before the store has answered for those who have left.
    await this.lastConfirmation;
    return this.lease.extend(this.isRead ? Math.max(ttl, this.lease.claim.ttl) : ttl);
  }

  onLost(cause: LossCause): void {
    const told = this.isVacant && this.lastToLeave ? [this.lastToLeave] : [...this.holds];
    for (const { listener } of told) listener?.onLost(cause);
    this.onChange();
  }

  onLapsed(): void {
    for (const { listener } of [...this.holds]) listener?.onLapsed();
  }

  private giveBack(): void {
    const verdict = this.lease.releaseInBackground();
    this.answer(verdict);
    this.release.resolve(verdict);
  }

  private answer(verdict: Promise<boolean>): void {
    this.confirmation?.resolve(verdict);
    this.confirmation = undefined;
  }
}

/** One call's use of a shared lease. */
class SharedHold implements Hold {
  readonly degraded = false;
  listener: HoldListener | undefined;
  private transferred = false;

  constructor(
    private readonly shared: SharedLease,
    readonly token: number | undefined,
  ) {}

  get claim(): Claim {
    return this.shared.lease.claim;
  }

  get held(): boolean {
    return this.shared.lease.held;
  }

  get isFresh(): boolean {
    return this.shared.lease.isFresh;
  }

  listen(listener: HoldListener | undefined): void {
    this.listener = listener;
  }

  check(): Verdict {
    return this.shared.lease.check();
  }

  confirm(): Promise<boolean> {
    return this.shared.lease.confirm();
  }

  postponeLimits(): void {
    this.shared.lease.postponeLimits();
  }

  begin(): Promise<unknown> | undefined {
    return this.shared.lease.begin();
  }

  extend(ttl: number): Promise<boolean> {
    return this.shared.extend(ttl);
  }

  transfer(ticket: string, ttl: number): Promise<boolean> {
    this.shared.retire();
    this.transferred = true;
    return this.shared.lease.transfer(ticket, ttl);
  }

  release(): Verdict {
    if (this.transferred) return this.releaseLazily();
    const held = this.check();
    if (typeof held !== 'boolean') return held.then(() => this.release());
    const verdict = held && this.shared.confirm();
    this.shared.leave(this);
    return verdict;
  }

  releaseLazily(): Verdict {
    const held = this.transferred || this.check();
    this.shared.leave(this);
    return held;
  }

  abandon(): void {
    this.shared.lease.abandon();
  }
}
