import { Random } from './random.js';

const WORKER_FAULTS = [
  'kill',
  'stop',
  'block',
  'drop-reply',
  'delay',
  'partition',
  'disconnect',
] as const;

export interface WorkerFault {
  fault: (typeof WORKER_FAULTS)[number];
  /** The calm before it. */
  after: number;
  /** How long it lasts. */
  ms: number;
}

/**
 * One worker's faults, without end. All workers go round the same shuffled list from different
 * places, so that even a short run has every kind. Pauses that outlast the lease alternate with
 * pauses that do not.
 */
export function* workerFaults(
  seed: number,
  worker: number,
  lease: number,
): Generator<WorkerFault, never> {
  const order = new Random(seed, 'order').shuffled(WORKER_FAULTS);
  const random = new Random(seed, `faults${worker}`);
  for (let turn = 0; ; turn++) {
    const isLong = Math.floor(turn / 2) % 2 === 0;
    yield {
      fault: order[(2 * worker + turn) % order.length]!,
      after: random.between(0.2 * lease, 1.2 * lease),
      ms: isLong ? random.between(1.3 * lease, 1.8 * lease) : random.between(50, 0.8 * lease),
    };
  }
}
