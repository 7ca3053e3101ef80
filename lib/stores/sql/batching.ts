import { Batcher } from '../kit/batcher.js';

/** A statement costs far more than a row in it, so splitting a batch to overlap it loses. */
const LIMITS = { inFlight: 1, size: 256 };

/** After this many ms a batch no longer holds back the next: its connection may be dead. */
const STALLED_AFTER = 100;

/** Gathers single requests into statements. `send` resolves one reply for each request. */
export function batched<Request, Reply>(
  send: (requests: Request[]) => Promise<Reply[]>,
): (request: Request) => Promise<Reply> {
  const sendUntilStalled = (requests: Request[]) =>
    new Promise<(Reply | Promise<Reply>)[]>((resolve, reject) => {
      const replies = send(requests);
      const later = (index: number) => replies.then((all) => all[index] as Reply);
      const timer = setTimeout(
        () => resolve(requests.map((_, index) => later(index))),
        STALLED_AFTER,
      );
      timer.unref();
      const stopTimer = () => clearTimeout(timer);
      replies.then(stopTimer, stopTimer);
      replies.then(resolve, reject);
    });
  const batcher = new Batcher(sendUntilStalled, LIMITS);
  return (request) => batcher.add(request) as Promise<Reply>;
}
