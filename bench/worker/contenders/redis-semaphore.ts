import { Mutex, RedlockMutex, Semaphore } from 'redis-semaphore';
import { PERMITS, type Endpoint, type Kind, type Tuning } from '../../protocol.js';
import { keyOf, TTL, type Locked } from '../contender.js';
import { redisClients } from '../redis-clients.js';

export function open(endpoint: Endpoint, kind: Kind, tuning: Tuning): Locked {
  const clients = redisClients(endpoint, tuning);
  const options = { lockTimeout: TTL, acquireTimeout: Infinity, retryInterval: tuning.retryDelay };

  function lockOn(key: string) {
    if (clients.length > 1) return new RedlockMutex(clients, key, options);
    if (kind === 'semaphore' || kind === 'weight')
      return new Semaphore(clients[0]!, key, PERMITS, options);
    return new Mutex(clients[0]!, key, options);
  }

  return async (id, work) => {
    const lock = lockOn(keyOf(id));
    await lock.acquire();
    await work();
    await lock.release();
  };
}
