import { AsyncResource } from 'node:async_hooks';
import { isPromise } from 'node:util/types';
import { EMPTY, Observable, defer, fromEvent, isObservable, mergeAll, of, takeUntil } from 'rxjs';
import type { ObservableInput, Subscriber } from 'rxjs';
import type { Call } from '../../engine/call.js';
import type { LockEngine } from '../../engine/engine.js';
import type { Handle } from '../../engine/ownership/handle.js';
import type { LockHandle } from '../../engine/ownership/lock-handle.js';
import { keepUntilSettled } from '../../engine/ownership/scope.js';

interface LockedStream {
  readonly createCall: () => Call;
  readonly source: (handle: Handle) => unknown;
  readonly onBusy: (() => unknown) | undefined;
}

/** Holds the lock from each subscription to its end. The end reaches the subscriber after the release. */
export function lockObservable(engine: LockEngine, stream: LockedStream): Observable<unknown> {
  return new Observable((subscriber) => {
    const forward = forwarderTo(subscriber);
    let cancel: ((reason: unknown) => void) | undefined;

    const work = async (lock: LockHandle): Promise<typeof EMPTY> => {
      const handle = lock as Handle;
      cancel = (reason) => handle.abort(reason);
      try {
        // An endless stream would otherwise run on unlocked after a loss, and never say so.
        const lost = fromEvent(handle.signal, 'abort');
        await forward(streamOf(() => stream.source(handle)).pipe(takeUntil(lost)));
        return EMPTY;
      } finally {
        cancel = undefined;
      }
    };

    // What follows the lock: nothing after the work, or the stream that `onBusy` supplies.
    const rest = streamOf(async () => {
      const call = stream.createCall();
      cancel = (reason) => call.interrupt(reason);
      try {
        const outcome = await engine.run(call, work, stream.onBusy);
        return outcome === undefined ? EMPTY : outcome;
      } finally {
        cancel = undefined;
      }
    });
    subscriber.add(() => cancel?.(AbortSignal.abort().reason));
    return rest.subscribe(subscriber);
  });
}

/** Keeps the locks of `marker` until the stream of the decorators above them has ended. */
export function keepUntilStreamEnds(marker: object, source: () => unknown): Observable<unknown> {
  return new Observable((subscriber) => {
    const forward = forwarderTo(subscriber);
    keepUntilSettled(marker, () => forward(streamOf(source))).then(
      () => subscriber.complete(),
      (error) => subscriber.error(error),
    );
  });
}

/** Gives a function that passes a stream's values on, and settles at its end or on unsubscribe. */
function forwarderTo(subscriber: Subscriber<unknown>) {
  // The subscriber's code is not the holder's, so it must not re-enter.
  const next = AsyncResource.bind((value: unknown) => subscriber.next(value));
  // On a subscriber that has gone already, `add` calls back at once.
  const unsubscribed = new Observable((notice) => subscriber.add(() => notice.next(undefined)));
  return (values: Observable<unknown>) => values.pipe(takeUntil(unsubscribed)).forEach(next);
}

/** A wrapping decorator may have turned the method's Observable into a promise of one. */
function streamOf(produce: () => unknown): Observable<unknown> {
  const asStream = (result: unknown) => (isObservable(result) ? result : of(result));
  return defer((): ObservableInput<Observable<unknown>> => {
    const result = produce();
    return isPromise(result) ? result.then(asStream) : of(asStream(result));
  }).pipe(mergeAll());
}
