// What a peer's user can do to come near lazyRelease: true.
import type { Endpoint, Kind, Tuning } from '../../protocol.js';
import { keyOf, TTL, type Locked } from '../contender.js';
import { factoryFor } from './verrou.js';

export function open(endpoint: Endpoint, _kind: Kind, tuning: Tuning): Locked {
  const locks = factoryFor(endpoint, tuning);
  return async (id, work) => {
    const lock = locks.createLock(keyOf(id), TTL);
    await lock.acquire();
    await work();
    void lock.release();
  };
}
