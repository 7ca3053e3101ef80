import { systemClock } from './clock.js';
import type { Clock } from './clock.js';

/** A deadline is checked this many times, and a stall uses up at most one of the intervals. */
export const DEADLINE_CHECKS = 8;

/** A timer that is later than this was held up by a stall, not by ordinary jitter. */
const JITTER = 10;

/** How long this process was unresponsive, judging by a timer. */
export function stallBetween(dueAt: number, firedAt: number): number {
  return firedAt - dueAt > JITTER ? firedAt - dueAt : 0;
}

/**
 * Calls `onExpiry` after `timeout` ms in which this process could send and read. Time that it
 * spends stalled does not count, since that is no fault of the other side. Returns a function that
 * cancels the deadline. It keeps the process alive until then.
 */
export function startDeadline(
  timeout: number,
  onExpiry: () => void,
  clock: Clock = systemClock,
): () => void {
  let expiresAt = clock.now() + timeout;
  const arm = (now: number) => {
    const dueAt = Math.min(expiresAt, now + timeout / DEADLINE_CHECKS);
    const next = clock.setTimer((firedAt) => {
      if (dueAt === expiresAt) return onExpiry();
      expiresAt += stallBetween(dueAt, firedAt);
      timer = arm(firedAt);
    }, dueAt - now);
    next.keepAlive(true);
    return next;
  };
  let timer = arm(clock.now());
  return () => timer.cancel();
}

/** Settles as `work` does or, at the deadline, with what `onExpiry` returns or throws. */
export function withDeadline<T, Late = never>(
  work: PromiseLike<T>,
  timeout: number,
  onExpiry: () => Late,
  clock: Clock = systemClock,
): Promise<T | Late> {
  return new Promise((resolve, reject) => {
    const expire = () => resolve(new Promise<Late>((settle) => settle(onExpiry())));
    const cancel = startDeadline(timeout, expire, clock);
    work.then(
      (value) => (cancel(), resolve(value)),
      (error: unknown) => (cancel(), reject(error)),
    );
  });
}
