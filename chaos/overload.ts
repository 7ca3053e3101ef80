import { now } from '../test/support/clock.js';
import type { FaultEvent, Recorder } from './history.js';

const INTERVAL = 25;

/**
 * Records the stalls that a busy machine inflicts on this process, so that the checker does not
 * blame the lock for them.
 */
export function recordOverload(
  record: Recorder,
  impact: Pick<FaultEvent, 'effects' | 'pid'>,
  threshold: number,
) {
  let last = now();
  const timer = setInterval(() => {
    const at = last;
    last = now();
    const ms = Math.round(last - at);
    if (ms > threshold)
      record({ type: 'fault', fault: 'overload', ...impact, at, ms, uncounted: true });
  }, INTERVAL).unref();
  return {
    stop: () => clearInterval(timer),
    /** Runs a stall that is on record already. */
    without(stall: () => void): void {
      const start = now();
      stall();
      last += now() - start;
    },
  };
}
