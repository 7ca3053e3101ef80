import type { Effect } from '../history.js';
import { Random } from '../random.js';

export const WORKER_FAULTS = {
  kill: 'crash',
  stop: 'stall',
  block: 'stall',
  'drop-reply': 'flaky',
  delay: 'flaky',
  partition: 'outage',
  disconnect: 'outage',
} satisfies Record<string, Effect>;

export interface WorkerFault {
  fault: keyof typeof WORKER_FAULTS;
  /** The calm before it. */
  after: number;
  /** How long it lasts. */
  ms: number;
}

/**
 * One worker's faults, without end. All workers go round the same shuffled list from different
 * places, so that even a short run has every kind. Pauses that outlast `scale` alternate with
 * pauses that do not.
 */
export function* workerFaults(
  seed: number,
  worker: number,
  scale: number,
  kills = true,
): Generator<WorkerFault, never> {
  const kinds = Object.keys(WORKER_FAULTS) as WorkerFault['fault'][];
  const order = new Random(seed, 'order').shuffled(
    kinds.filter((kind) => kills || kind !== 'kill'),
  );
  const random = new Random(seed, `faults${worker}`);
  for (let turn = 0; ; turn++) {
    const isLong = Math.floor(turn / 2) % 2 === 0;
    yield {
      fault: order[(2 * worker + turn) % order.length]!,
      after: random.between(0.2 * scale, 1.2 * scale),
      ms: isLong ? random.between(1.3 * scale, 1.8 * scale) : random.between(50, 0.8 * scale),
    };
  }
}
