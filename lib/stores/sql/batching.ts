import { systemClock } from '../../core/clock.js';
import { Batcher } from '../kit/batcher.js';

/** A statement costs far more than a row in it, so splitting a batch to overlap it loses. */
const LIMITS = { inFlight: 1, size: 256 };

/** A batch that is this many ms slower than the last no longer holds back the next. */
const STALLED_AFTER = 100;

/** Gathers single requests into statements. `send` resolves one reply for each request. */
export function batched<Request, Reply>(
  send: (requests: Request[]) => Promise<Reply[]>,
): (request: Request) => Promise<Reply> {
  // A slow batch's connection may be dead. But on a slow server, more statements would only queue.
  let lastDuration = 0;
  const sendUntilStalled = (requests: Request[]) =>
    new Promise<(Reply | Promise<Reply>)[]>((resolve, reject) => {
      const sentAt = systemClock.now();
      const replies = send(requests);
      const later = (index: number) => replies.then((all) => all[index] as Reply);
      const timer = setTimeout(
        () => resolve(requests.map((_, index) => later(index))),
        STALLED_AFTER + lastDuration,
      );
      timer.unref();
      const stopTimer = () => clearTimeout(timer);
      const measure = () => (lastDuration = systemClock.now() - sentAt);
      replies.then(measure).then(stopTimer, stopTimer);
      replies.then(resolve, reject);
    });
  const batcher = new Batcher(sendUntilStalled, LIMITS);
  return (request) => batcher.add(request) as Promise<Reply>;
}
