import type { Call } from '../call.js';
import type { Hold } from '../lease/hold.js';
import { mayShareLease } from '../lease/shared-lease.js';
import { Cohort, keepTimeOf } from './cohort.js';
import type { LeaseSource } from './lease-source.js';
import type { WaitOptions } from './waiter.js';

/** Decides which calls share leases: those with `fair: false`, or with a time for `lazyRelease`. */
export class Cohorts {
  private readonly byKey = new Map<string, Cohort>();
  private closing = false;

  constructor(private readonly source: LeaseSource) {}

  has(key: string): boolean {
    return this.byKey.size > 0 && this.byKey.has(key);
  }

  /** Gives nothing if the call is to take a lease of its own. */
  take(call: Call, key: string, options?: WaitOptions): Promise<Hold> | undefined {
    const cohort = this.byKey.size > 0 ? this.byKey.get(key) : undefined;
    if (!this.mayShare(call, key) || cohort?.suits(call) === false) {
      cohort?.yieldTo(call.accessTo(key));
      return undefined;
    }
    // Deadlock detection looks for a call that holds locks in the store's own queue.
    const mayBeMember = !options?.onQueued && call.mayWait(this.source.session.clock.now());

    if (cohort) {
      const hold = cohort.tryEnter();
      if (hold) return Promise.resolve(hold);
      if (mayBeMember) return cohort.join(call);
      if (!cohort.isIdle) return void cohort.yieldTo(call.accessTo(key));
    }
    if (keepTimeOf(call) > 0) return this.found(call, key, cohort?.lastUse).takeFirst(options);
    // Barging pays only once someone in this process waits for the key.
    if (!mayBeMember || !this.source.queues.has(key)) return undefined;
    const barging = this.found(call, key);
    barging.moveOn();
    return barging.join(call);
  }

  /** Gives back the leases that are only kept. */
  releaseKept(): void {
    for (const cohort of this.byKey.values()) cohort.yieldTo();
  }

  /** Gives them back, and keeps no more. */
  close(): void {
    this.closing = true;
    this.releaseKept();
  }

  private mayShare(call: Call, key: string): boolean {
    const { settings, details } = call;
    const keeps = keepTimeOf(call) > 0;
    if (!keeps && settings.fair !== false) return false;
    const { session } = this.source;
    if (this.closing || session.isBreakerOpen || details.ticket !== undefined) return false;
    if (!mayShareLease(settings, details.note)) return false;
    if (call.accessTo(key).mode === 'read') return keeps;
    // Each writer needs a token of its own.
    return session.store.capabilities.tokenSpans !== false;
  }

  private found(call: Call, key: string, lastUse?: number): Cohort {
    // An idle cohort may have been replaced by the time it ends.
    const onEnd = () => void (this.byKey.get(key) === cohort && this.byKey.delete(key));
    const cohort = new Cohort(this.source, call, key, onEnd, lastUse);
    this.byKey.set(key, cohort);
    return cohort;
  }
}
