import Redlock from 'redlock';
import type { Endpoint, Kind, Tuning } from '../../protocol.js';
import { keyOf, threeKeysOf, TTL, type Locked } from '../contender.js';
import { redisClients, redlockSettings } from '../redis-clients.js';

/** Uses `acquire`, its fastest way: `using` would add a timer and a signal. */
export function open(endpoint: Endpoint, kind: Kind, tuning: Tuning): Locked {
  const redlock = new Redlock(redisClients(endpoint, tuning), redlockSettings(tuning));
  return async (id, work) => {
    const lock = await redlock.acquire(
      kind === 'three-key' || kind === 'mixed-modes' ? threeKeysOf(id) : [keyOf(id)],
      TTL,
    );
    await work();
    await lock.release();
  };
}
