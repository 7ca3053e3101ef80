import { AsyncResource } from 'node:async_hooks';
import { isPromise } from 'node:util/types';
import { EMPTY, Observable, defer, fromEvent, isObservable, mergeAll, of, takeUntil } from 'rxjs';
import type { ObservableInput } from 'rxjs';
import type { Call } from '../../engine/call.js';
import type { LockEngine } from '../../engine/engine.js';
import type { Handle } from '../../engine/ownership/handle.js';
import type { LockHandle } from '../../engine/ownership/lock-handle.js';

interface LockedStream {
  readonly createCall: (signal: AbortSignal) => Call;
  readonly source: () => unknown;
  readonly onBusy: (() => unknown) | undefined;
}

/** Holds the lock from each subscription to its end. The end reaches the subscriber after the release. */
export function lockObservable(engine: LockEngine, stream: LockedStream): Observable<unknown> {
  return new Observable((subscriber) => {
    const unsubscribed = new AbortController();
    const { signal } = unsubscribed;
    // The subscriber's code is not the holder's, so it must not re-enter.
    const next = AsyncResource.bind((value: unknown) => subscriber.next(value));

    const forward = async (lock: LockHandle): Promise<typeof EMPTY> => {
      const abort = () => (lock as Handle).abort(signal.reason);
      signal.addEventListener('abort', abort);
      try {
        if (signal.aborted) return EMPTY;
        // An endless stream would otherwise run on unlocked after a loss, and never say so.
        const values = streamOf(stream.source).pipe(takeUntil(fromEvent(lock.signal, 'abort')));
        await values.forEach(next);
        return EMPTY;
      } finally {
        signal.removeEventListener('abort', abort);
      }
    };

    // What follows the lock: nothing after the work, or the stream that `onBusy` supplies.
    const rest = streamOf(async () => {
      const outcome = await engine.run(stream.createCall(signal), forward, stream.onBusy);
      return outcome === undefined ? EMPTY : outcome;
    });
    subscriber.add(() => unsubscribed.abort());
    return rest.subscribe(subscriber);
  });
}

/** A wrapping decorator may have turned the method's Observable into a promise of one. */
function streamOf(produce: () => unknown): Observable<unknown> {
  const asStream = (result: unknown) => (isObservable(result) ? result : of(result));
  return defer((): ObservableInput<Observable<unknown>> => {
    const result = produce();
    return isPromise(result) ? result.then(asStream) : of(asStream(result));
  }).pipe(mergeAll());
}
