import type { Claim } from '../../contract/store.js';
import type { Limits } from '../lease/limits.js';
import type { StandbyRenewer } from '../lease/standby.js';
import type { StoreSession } from '../transport/store-session.js';
import { SharedStatus, sharedNow } from './protocol.js';
import type { Command } from './protocol.js';

let lastId = 0;

/** The main thread's side of a lease that the worker thread watches. */
export class ThreadStandby implements StandbyRenewer {
  private id = 0;
  private ttl = 0;
  /** As it was when the terms were set, since the shared clock stops while the machine sleeps. */
  private offset = 0;
  private status: SharedStatus | undefined;
  /** The most to rely on from the next renewal. */
  private trustedLength = Infinity;

  constructor(
    private readonly session: StoreSession,
    private readonly claim: Claim,
    private readonly token: number | undefined,
    private readonly post: (command: Command) => void,
  ) {}

  get validUntil(): number {
    const until = this.status?.get('validUntil');
    return until ? until - this.offset : -Infinity;
  }

  get wasRevoked(): boolean {
    return this.status?.get('revoked') === 1;
  }

  setTerms(ttl: number, { maxHoldUntil, keepUntil, fixedUntil }: Limits): void {
    const earlier = this.status;
    this.stop();
    // The worker's last renewal, with the old ttl, may reach the store after our next one.
    if (earlier?.get('hasSent')) this.trustedLength = Math.min(this.trustedLength, this.ttl);

    const offset = (this.offset = this.clockOffset());
    const limits = {
      maxHoldUntil: maxHoldUntil + offset,
      keepUntil: keepUntil + offset,
      fixedUntil,
    };
    const status = (this.status = new SharedStatus());
    // If the main thread blocks before its own renewal has left, the worker sends one.
    const standbyAt = sharedNow() + ttl / 6;
    status.set('standbyAt', Math.min(earlier?.get('standbyAt') ?? Infinity, standbyAt));
    this.id = ++lastId;
    this.ttl = ttl;
    const { id, claim, token, session } = this;
    this.post({
      type: 'watch',
      id,
      session: session.id,
      claim,
      token,
      ttl,
      limits,
      memory: status.memory,
    });
  }

  onRenewed(since: number, given: number): number {
    const length = Math.min(given, this.trustedLength);
    this.trustedLength = Infinity;
    // The lease renews itself after a third, so the worker is idle until that is overdue.
    this.status?.set('standbyAt', since + this.clockOffset() + length / 2);
    return length;
  }

  stop(): void {
    if (!this.status) return;
    this.status.set('stopped', 1);
    this.status = undefined;
    this.post({ type: 'forget', id: this.id });
  }

  /** Read in this order, a pause between the two clocks makes the worker's lease seem shorter. */
  private clockOffset(): number {
    const local = this.session.clock.now();
    return sharedNow() - local;
  }
}
