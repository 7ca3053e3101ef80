import type { Limits } from './limits.js';

/** Renews a lease from elsewhere whenever its own watchdog is late. */
export interface StandbyRenewer {
  /** Until when its renewals have made the lease valid. */
  readonly validUntil: number;
  /** Whether the store has told it that the key is no longer held. */
  readonly wasRevoked: boolean;
  /** Sets what it is to ask for, and forgets its earlier renewals. */
  setTerms(ttl: number, limits: Limits): void;
  /** Hears of each grant or renewal that the lease got itself. Returns the length to rely on. */
  onRenewed(since: number, given: number): number;
  stop(): void;
}
