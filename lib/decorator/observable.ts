import { AsyncResource } from 'node:async_hooks';
import { isPromise } from 'node:util/types';
import { EMPTY, Observable, defer, isObservable, mergeAll, of } from 'rxjs';
import type { ObservableInput } from 'rxjs';
import type { Call } from '../engine/call.js';
import type { LockEngine } from '../engine/engine.js';
import type { Handle, LockHandle } from '../engine/handle.js';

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

    const relay = (lock: LockHandle) =>
      new Promise<Observable<never>>((resolve, reject) => {
        if (signal.aborted) return resolve(EMPTY);
        const leave = (): void => {
          (lock as Handle).abort(signal.reason);
          resolve(EMPTY);
        };
        const end = (settle: () => void): void => {
          signal.removeEventListener('abort', leave);
          settle();
        };
        signal.addEventListener('abort', leave);
        subscriber.add(
          streamOf(stream.source).subscribe({
            next,
            error: (error) => end(() => reject(error)),
            complete: () => end(() => resolve(EMPTY)),
          }),
        );
      });

    // What follows the lock: nothing after the work, or the stream that `onBusy` supplies.
    const rest = streamOf(async () => {
      const outcome = await engine.run(stream.createCall(signal), relay, stream.onBusy);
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
