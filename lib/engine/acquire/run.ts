import type { Hold } from '../lease/hold.js';
import type { Lease } from '../lease/lease.js';
import { SharedLease } from '../lease/shared-lease.js';
import type { LeaseSource } from './lease-source.js';

/**
 * Passes a lease along the waiters that the store named as next in its queue. They are all in this
 * process, so each hand-over spares a round trip and the order stays the same.
 * @returns The hold of the first.
 */
export function startRun(source: LeaseSource, lease: Lease, followers: readonly number[]): Hold {
  const shared = new SharedLease(lease, followers.length + 1, source.session.clock, () => {
    const next = source.queues.oldest(lease.claim.key);
    if (shared.isSpent || !next || !followers.includes(next.claim.id)) shared.retire();
    else next.takeOver(shared.enter());
  });
  return shared.enter();
}
