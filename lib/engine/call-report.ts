import type { FailureReason, LockCall, LossCause } from './events.js';
import type { StoreSession } from './transport/store-session.js';

/** Emits one call's events, each at most once and in order. A call that only re-enters has none. */
export class CallReport {
  private phase: 'silent' | 'attempting' | 'acquired' | 'lost' = 'silent';
  private phaseSince = 0;
  private keysHeld = 0;

  constructor(
    private readonly call: LockCall,
    private readonly session: StoreSession,
  ) {}

  /** When the store granted the lock. */
  get acquiredAt(): number | undefined {
    return this.phase === 'acquired' || this.phase === 'lost' ? this.phaseSince : undefined;
  }

  attempt(startedAt: number): void {
    if (this.phase !== 'silent') return;
    this.phase = 'attempting';
    this.phaseSince = startedAt;
    this.session.events.emit('attempt', this.call);
  }

  grant(degraded: boolean): void {
    if (this.phase !== 'attempting') return;
    const { events, clock } = this.session;
    const startedAt = this.phaseSince;
    this.phase = 'acquired';
    this.phaseSince = clock.now();
    events.emit('acquired', this.call, this.phaseSince - startedAt);
    if (degraded) events.emit('degraded', this.call);
    // In the end it only re-entered, as when another call of its scope got the key first.
    if (this.keysHeld === 0) events.emit('released', this.call, 0);
  }

  failure(reason: FailureReason): void {
    if (this.phase !== 'attempting') return;
    const { events, clock } = this.session;
    events.emit('failed', this.call, clock.now() - this.phaseSince, reason);
  }

  loss(cause: LossCause, token: number | undefined): void {
    if (this.phase !== 'acquired') return;
    const { events, clock } = this.session;
    this.phase = 'lost';
    events.emit('lost', this.call, { cause, token, held: clock.now() - this.phaseSince });
  }

  keyTaken(): void {
    this.keysHeld++;
  }

  keyFreed(): void {
    const { acquiredAt, session } = this;
    if (--this.keysHeld > 0 || acquiredAt === undefined) return;
    session.events.emit('released', this.call, session.clock.now() - acquiredAt);
  }
}
