import type { Tuning } from './protocol.js';

/** The values to try for each setting. The first is where the search starts. */
export type Dials = { [Name in keyof Tuning]: NonNullable<Tuning[Name]>[] };

export interface Contender {
  label: string;
  /** A `baseline` is no competitor: it shows what the work costs without a real lock. */
  group: 'ours' | 'library' | 'nest' | 'baseline';
  /** Its file in worker/contenders, where that is not its name. */
  file?: string;
  dials?: Dials;
  /** Settings that matter only when callers wait. */
  waitingDials?: Dials;
  /** How many times the usual warm-up it needs. */
  warmUp?: number;
  /** Each of its waits leaves a timer that sends a command long afterwards. */
  leavesTimers?: boolean;
}

const dials: Dials = { autoPipelining: [false, true] };
const waitingDials: Dials = { retryDelay: [1, 5, 20] };

const contenders = {
  decorator: { label: '@DistributedLock', group: 'ours' },
  'with-lock': { label: 'LockService.withLock', group: 'ours' },
  acquire: { label: 'LockService.acquire', group: 'ours' },
  'http-locked': { label: 'Locked HTTP route', group: 'ours', warmUp: 3 },

  redlock: { label: 'redlock', group: 'library', dials, waitingDials },
  'redis-semaphore': { label: 'redis-semaphore', group: 'library', dials, waitingDials },
  verrou: { label: '@verrou/core', group: 'library', dials, waitingDials },
  'verrou-sql': {
    label: '@verrou/core',
    group: 'library',
    file: 'verrou',
    dials: { poolSize: [10, 64] },
    waitingDials: { retryDelay: [5, 20, 100] },
  },
  'node-redisson': {
    label: 'node-redisson',
    group: 'library',
    dials,
    waitingDials: { wakeBy: ['pubsub', 'streams'] },
    leavesTimers: true,
  },
  curator: { label: 'Curator (Java)', group: 'library', warmUp: 20 },
  murlock: { label: 'murlock', group: 'nest', waitingDials },
  'nest-redlock': { label: '@anchan828/nest-redlock', group: 'nest', dials, waitingDials },

  floor: { label: 'bare SET NX + Lua release', group: 'baseline', dials },
  unawaited: { label: '@verrou/core, its release left unawaited', group: 'baseline', dials },
  released: {
    label: 'our last release',
    group: 'baseline',
    file: '../../../released/bench/worker/contenders/decorator',
  },
  'http-unlocked': { label: 'the same route, unlocked', group: 'baseline', warmUp: 3 },
} satisfies Record<string, Contender>;

export type ContenderName = keyof typeof contenders;

export const CONTENDERS: Record<ContenderName, Contender> = contenders;

export const isOurs = (name: ContenderName): boolean => CONTENDERS[name].group === 'ours';

/** murlock cannot connect to a cluster. */
export const CLUSTER_PEERS: ContenderName[] = [
  'redlock',
  'redis-semaphore',
  'verrou',
  'node-redisson',
  'nest-redlock',
];

export const REDIS_PEERS: ContenderName[] = [...CLUSTER_PEERS, 'murlock'];

export const QUORUM_PEERS: ContenderName[] = ['redlock', 'redis-semaphore', 'nest-redlock'];
