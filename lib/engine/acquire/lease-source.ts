import type { Claim } from '../../contract/store.js';
import type { Grantor } from '../lease/lease.js';
import type { StandbyRenewer } from '../lease/standby.js';
import type { RenewalThread } from '../thread/renewal-thread.js';
import type { StoreSession } from '../transport/store-session.js';
import { WaitQueues } from './wait-queues.js';

/** A store that leases come from, with this process's waiters on it. */
export class LeaseSource implements Grantor {
  readonly queues: WaitQueues;
  private readonly lazyReleases = new Map<string, Promise<unknown>>();

  constructor(
    readonly session: StoreSession,
    readonly degraded: boolean,
    private readonly thread?: RenewalThread,
  ) {
    this.queues = new WaitQueues(session.scheduler);
    // A store without a queue tells no waiter, but those in this process need not wait for a poll.
    if (!session.store.capabilities.fifo) session.onFreed = (key) => this.queues.poll(key);
  }

  createStandby(claim: Claim, token: number | undefined): StandbyRenewer | undefined {
    return this.thread?.standbyFor(this.session, claim, token);
  }

  /** A release of `key` that its caller has not waited for, and that the store may not have seen. */
  lazyReleaseOf(key: string): Promise<unknown> | undefined {
    return this.lazyReleases.size > 0 ? this.lazyReleases.get(key) : undefined;
  }

  onLazyRelease(key: string, released: Promise<unknown>): void {
    const earlier = this.lazyReleases.get(key);
    const all = (earlier ? earlier.then(() => released) : released).then(() => {
      if (this.lazyReleases.get(key) === all) this.lazyReleases.delete(key);
    });
    this.lazyReleases.set(key, all);
  }
}
