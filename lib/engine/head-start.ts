import { Call } from './call.js';
import { LockBusyError } from './errors.js';
import { Lease } from './lease.js';
import { Waiter } from './waiter.js';

/**
 * Tries all of a call's keys in one round trip, and resolves the leases up to the first key that
 * is taken. Those after it go back: waiting while holding a later key could deadlock.
 */
export function headStart(call: Call): Promise<Lease[]> {
  const { keys, label, settings, link } = call;
  // It has no time to wait, so none of its claims queues.
  const scout = new Call(keys, label, settings, link);
  const outcomes = new Array<unknown>(keys.length);
  let unanswered = keys.length;

  return new Promise((resolve, reject) => {
    call.throwIfInterrupted();

    const conclude = (): void => {
      call.wait = undefined;
      const gap = outcomes.findIndex((outcome) => !isLease(outcome));
      if (gap < 0) return resolve(outcomes as Lease[]);

      const failure = outcomes[gap];
      const isBusy = failure instanceof LockBusyError;
      const kept = outcomes.splice(0, isBusy ? gap : 0) as Lease[];
      // Awaited, or the call could find its own claim in the way when it asks again.
      const returned = outcomes.filter(isLease).map((lease) => lease.release(true));
      if (isBusy) resolve(Promise.all(returned).then(() => kept));
      else reject(failure);
    };

    const waiters = keys.map((key, index) => {
      const record = (outcome: unknown): void => {
        outcomes[index] = outcome;
        if (--unanswered === 0) conclude();
      };
      return Waiter.start(link, scout, key, record, record);
    });
    call.wait = {
      fail: (reason) =>
        waiters.forEach((waiter, index) => index in outcomes || waiter.fail(reason)),
    };
  });
}

function isLease(outcome: unknown): outcome is Lease {
  return outcome instanceof Lease;
}
