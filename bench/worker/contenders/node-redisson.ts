import { Redisson } from 'node-redisson';
import type { Endpoint, Kind, Tuning } from '../../protocol.js';
import { keyOf, type Locked } from '../contender.js';
import { addressesOf } from '../redis-clients.js';

// It adds a listener for each waiter, and Node's warnings about that are only noise.
process.removeAllListeners('warning');

export function open(endpoint: Endpoint, _kind: Kind, tuning: Tuning): Locked {
  const options = { enableAutoPipelining: tuning.autoPipelining };
  const addresses = addressesOf(endpoint);
  const redisson = new Redisson({
    eventAdapter: tuning.wakeBy ?? 'pubsub',
    redis:
      endpoint.redis!.topology === 'cluster'
        ? { clusters: addresses, options }
        : { options: { ...addresses[0], ...options } },
  });
  return async (id, work) => {
    const lock = redisson.getLock(keyOf(id));
    await lock.lock();
    await work();
    await lock.unlock();
  };
}
