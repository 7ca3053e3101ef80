import type { ContenderName } from '../contenders.js';
import type { Kind } from '../protocol.js';
import type { StoreName } from '../run/stores.js';

const ON_ONE_PRIMARY: Partial<Record<Kind, ContenderName[]>> = {
  mutex: ['redlock', 'redis-semaphore', 'verrou'],
  semaphore: ['redis-semaphore'],
  'three-key': ['redlock'],
};

/**
 * The libraries that have each kind. The other suites show that the rest are slower than these.
 * None waits for a replica, or frees a crashed holder's lock in SQL at once.
 */
const PEERS: Partial<Record<StoreName, typeof ON_ONE_PRIMARY>> = {
  redis: ON_ONE_PRIMARY,
  // redlock's keys must share a slot.
  cluster: { ...ON_ONE_PRIMARY, 'three-key': undefined },
  redlock: { mutex: ['redlock', 'redis-semaphore'], 'three-key': ['redlock'] },
  zookeeper: { mutex: ['curator'] },
  postgres: { mutex: ['verrou-sql'] },
  mysql: { mutex: ['verrou-sql'] },
};

/** Only Curator keeps an order, so the others' plain locks are also the peers of `fair: false`. */
export function peersOf(store: StoreName, kind: Kind): ContenderName[] | undefined {
  return PEERS[store]?.[kind === 'unfair' && store !== 'zookeeper' ? 'mutex' : kind];
}
