import { Call } from './call.js';
import { LockBusyError } from '../core/errors.js';
import { Lease } from './lease.js';
import { findEntry } from './reentrancy.js';
import { Waiter } from './waiter.js';

/** One at the start and one after a wait. More could cost a request for each pair of keys. */
const MOST_RUNS = 2;

/** Tries several of a call's keys in one round trip, since most are free. */
export class HeadStart {
  /** For the next keys, in order. */
  readonly leases: Lease[] = [];
  private runs = 0;
  private notBefore = 0;

  /** None where a fallback could give some of the keys but not the others. */
  static of(call: Call): HeadStart | undefined {
    const isOfUse = call.keys.length > 1 && call.settings.onStoreDown !== 'local';
    return isOfUse ? new HeadStart(call) : undefined;
  }

  private constructor(private readonly call: Call) {}

  /** Adds to `leases` from the key at `index` on, or gives nothing if that is not worth a try. */
  runFrom(index: number): Promise<void> | undefined {
    if (index < this.notBefore || this.runs === MOST_RUNS) return undefined;
    const { keys } = this.call;
    let end = index;
    while (end < keys.length && this.mayBeFree(keys[end]!)) end++;
    if (end - index < 2) return undefined;
    this.runs++;
    this.notBefore = end;
    return this.tryAll(keys.slice(index, end), index);
  }

  giveBack(): void {
    for (const unused of this.leases.splice(0)) void unused.release(true);
  }

  /** Trying a key that calls here wait for would fail or, with no queue in the store, jump them. */
  private mayBeFree(key: string): boolean {
    const { call } = this;
    return !call.link.lines.has(key) && !(call.nested && findEntry(call, key));
  }

  /** Keeps the leases up to the first key that is taken: holding a later one could deadlock. */
  private tryAll(keys: string[], firstIndex: number): Promise<void> {
    const { call } = this;
    // It has no time to wait, so none of its claims queues.
    const scout = new Call(keys, call.label, call.settings, call.link);
    const outcomes = new Array<unknown>(keys.length);
    let unanswered = keys.length;

    return new Promise((resolve, reject) => {
      call.throwIfInterrupted();

      const conclude = (): void => {
        call.wait = undefined;
        const gap = outcomes.findIndex((outcome) => !isLease(outcome));
        this.leases.push(...(outcomes.splice(0, gap < 0 ? keys.length : gap) as Lease[]));
        if (gap < 0) return resolve();

        this.notBefore = firstIndex + gap + 1;
        // Awaited, or the call could find its own claim in the way when it asks again.
        const returned = outcomes.filter(isLease).map((lease) => lease.release(true));
        if (outcomes[0] instanceof LockBusyError) void Promise.all(returned).then(() => resolve());
        else reject(outcomes[0]);
      };

      const waiters = keys.map((key, index) => {
        const record = (outcome: unknown): void => {
          outcomes[index] = outcome;
          if (--unanswered === 0) conclude();
        };
        return Waiter.start(call.link, scout, key, record, record);
      });
      call.wait = {
        fail: (reason) =>
          waiters.forEach((waiter, index) => index in outcomes || waiter.fail(reason)),
      };
    });
  }
}

function isLease(outcome: unknown): outcome is Lease {
  return outcome instanceof Lease;
}
