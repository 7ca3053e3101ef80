import type { LockMode, StoreCapabilities } from 'nestjs-distributed-lock';
import type { Random } from './random.js';

/** One call that a worker makes. */
export interface Task {
  kind: string;
  keys: string[];
  options: { ttl: number; wait: number; mode?: LockMode; permits?: number; fair?: boolean };
  /** How long its work takes. */
  hold: number;
  cancelAfter?: number;
  reenters?: boolean;
}

/** How many keys each family has. Callers queue on the few, and collide now and then on the many. */
const FAMILIES = { hot: 4, cool: 64, rw: 2, semaphore: 2, long: 2 };

/** Long locks get this many leases as their ttl, so that they live through a restart. */
export const LONG_LEASES = 3;

export const allKeys = (prefix: string): string[] =>
  Object.entries(FAMILIES).flatMap(([family, count]) =>
    Array.from({ length: count }, (_, index) => `${prefix}${family}:${index}`),
  );

/** The kinds of call that the store declares it can serve. A repeat makes a kind more frequent. */
export function kindsFor({ fifo, readLocks, semaphores }: StoreCapabilities): string[] {
  return [
    ...['hot', 'hot', 'hot', 'nested', 'multi-key', 'cancelled'],
    ...Array<string>(16).fill('cool'),
    ...(fifo ? ['unfair'] : []),
    ...(readLocks ? ['read', 'read', 'write'] : []),
    ...(semaphores ? ['semaphore', 'semaphore'] : []),
  ];
}

interface Workload {
  prefix: string;
  /** The ttl of most locks. */
  lease: number;
  /** Long waits and holds are in proportion to this, as faults are. */
  scale: number;
}

export function drawTask(
  random: Random,
  kinds: string[],
  { prefix, lease, scale }: Workload,
): Task {
  const key = (family: keyof typeof FAMILIES) =>
    `${prefix}${family}:${random.between(0, FAMILIES[family] - 1)}`;
  // Few callers wait long, or one paused holder would soon have all of them in its queue.
  const wait = random.oneIn(150) ? 2 * scale : random.pick([0, 5, 20, 50]);
  const kind = random.oneIn(250) ? 'long' : random.pick(kinds);
  const task = (keys: string[], options = {}, rest: Partial<Task> = {}): Task => ({
    kind,
    keys: [...new Set(keys)],
    options: { ttl: lease, wait, ...options },
    hold: random.between(0, 3),
    ...rest,
  });

  switch (kind) {
    case 'cool':
      return task([key('cool')]);
    case 'nested':
      return task([key('hot')], {}, { reenters: true });
    case 'multi-key':
      return task([key('cool'), key('hot'), key('cool')]);
    case 'cancelled':
      return task([key('hot')], { wait: scale }, { cancelAfter: random.between(0, 10) });
    case 'unfair':
      return task([key('hot')], { fair: false, wait: 50 });
    case 'read':
    case 'write':
      return task([key('rw')], { mode: kind });
    case 'semaphore':
      return task([key('semaphore')], { permits: 2 });
    case 'long':
      return task(
        [key('long')],
        { ttl: LONG_LEASES * lease },
        { hold: random.between(0, 2 * scale) },
      );
    default:
      return task([key('hot')]);
  }
}
