import type { LockStore } from 'nestjs-distributed-lock';
import type { Random } from './random.js';

/** One call that a worker makes. */
export interface Task {
  kind: string;
  keys: string[];
  /** Those of `keys` that it only reads. */
  reads?: string[];
  options: {
    ttl: number;
    wait: number;
    permits?: number;
    weight?: number;
    fair?: boolean;
    reentrant?: boolean;
    lazyRelease?: boolean | number;
    renew?: 'thread';
    note?: string;
    /** Every key starts with it and a colon. */
    namespace?: string;
  };
  /** How long its work takes. */
  hold: number;
  cancelAfter?: number;
  /** A call that its work makes. */
  inner?: Task;
  /** The call returns at once, and a scope keeps its keys during the work. */
  scoped?: boolean;
  /** The lock ends as a ticket, which a further call adopts. */
  transfers?: boolean;
  ticket?: string;
}

/** How many keys each family has. Callers queue on the few, and collide now and then on the many. */
const FAMILIES = { hot: 4, cool: 64, rw: 2, semaphore: 2, long: 2, cycle: 2, thread: 2 };

/** Long locks get this many leases as their ttl, so that they live through a restart. */
export const LONG_LEASES = 3;

export const NAMESPACE = 'chaos';

export const allKeys = (prefix: string): string[] =>
  Object.entries(FAMILIES).flatMap(([family, count]) =>
    Array.from({ length: count }, (_, index) => `${prefix}${family}:${index}`),
  );

/** The kinds of call that the store declares it can serve. A repeat makes a kind more frequent. */
export function kindsFor({ capabilities, recipe }: LockStore): string[] {
  const { fifo, readLocks, semaphores, weights, notes, tickets, tokenSpans = true } = capabilities;
  return [
    ...['hot', 'hot', 'hot', 'nested', 'multi-key', 'cancelled'],
    ...['scoped', 'stranger', 'namespaced', 'lazy'],
    ...Array<string>(20).fill('cool'),
    ...(fifo ? ['unfair'] : []),
    ...(readLocks ? ['read', 'read', 'write', 'mixed'] : []),
    ...(semaphores ? ['semaphore', weights ? 'weighted' : 'semaphore'] : []),
    ...(tokenSpans ? ['kept'] : []),
    ...(notes ? ['noted'] : []),
    ...(tickets ? ['transfer'] : []),
    ...(recipe ? ['thread'] : []),
  ];
}

interface Workload {
  prefix: string;
  /** The ttl of most locks. */
  lease: number;
  /** Long waits and holds are in proportion to this, as faults are. */
  scale: number;
}

/** The kinds that take long are rare. */
export function drawKind(random: Random, kinds: string[]): string {
  if (random.oneIn(250)) return 'long';
  return kinds.includes('nested') && random.oneIn(300) ? 'cycle' : random.pick(kinds);
}

export function drawTask(random: Random, kind: string, { prefix, lease, scale }: Workload): Task {
  const key = (family: keyof typeof FAMILIES) =>
    `${prefix}${family}:${random.between(0, FAMILIES[family] - 1)}`;
  // Few callers wait long, or one paused holder would soon have all of them in its queue.
  const wait = random.oneIn(150) ? 2 * scale : random.pick([0, 5, 20, 50]);
  const task = (
    keys: string[],
    options: Partial<Task['options']> = {},
    rest: Partial<Task> = {},
  ): Task => ({
    kind,
    keys: [...new Set(keys)].sort(),
    options: { ttl: lease, wait, ...options },
    hold: random.between(0, 3),
    ...rest,
  });
  const [hot, rw] = [[key('hot')], [key('rw')]];

  switch (kind) {
    case 'cool':
      return task([key('cool')]);
    case 'nested':
      return task(hot, {}, { inner: task(hot) });
    case 'stranger':
      return task(hot, {}, { inner: task(hot, { reentrant: false, wait: 0 }) });
    case 'cycle': {
      const [first, second] = random.shuffled([0, 1]).map((index) => `${prefix}cycle:${index}`);
      const inner = task([second!], { wait: scale });
      return task([first!], { wait: 0 }, { hold: scale / 10, inner });
    }
    case 'multi-key':
      return task([key('cool'), ...hot, key('cool')]);
    case 'mixed':
      return task([key('cool'), ...rw], {}, { reads: rw });
    case 'cancelled':
      return task(hot, { wait: scale }, { cancelAfter: random.between(0, 10) });
    case 'scoped':
      return task(hot, {}, { scoped: true });
    case 'transfer':
      return task(hot, {}, { transfers: true });
    case 'namespaced':
      return task(hot, { namespace: NAMESPACE });
    case 'noted':
      return task(hot, { note: 'a "note", with\nodd text: é' });
    case 'unfair':
      return task(hot, { fair: false, wait: 50 });
    case 'lazy':
      return task(hot, { lazyRelease: true });
    case 'kept':
      return task(hot, { lazyRelease: 30 });
    case 'thread':
      return task([key('thread')], { renew: 'thread' });
    case 'read':
      return task(rw, {}, { reads: rw });
    case 'write':
      return task(rw);
    case 'semaphore':
      return task([key('semaphore')], { permits: 3 });
    case 'weighted':
      return task([key('semaphore')], { permits: 3, weight: random.between(2, 3) });
    case 'long':
      return task(
        [key('long')],
        { ttl: LONG_LEASES * lease },
        { hold: random.between(0, 2 * scale) },
      );
    default:
      return task(hot);
  }
}
