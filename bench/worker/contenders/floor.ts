// The least that a lock on Redis can do: no waiting, renewal, token or metrics.
import type { Endpoint, Kind, Tuning } from '../../protocol.js';
import { keyOf, TTL, type Locked } from '../contender.js';
import { redisClients } from '../redis-clients.js';

const RELEASE = `
  if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end
  return 0`;

export async function open(endpoint: Endpoint, _kind: Kind, tuning: Tuning): Promise<Locked> {
  const redis = redisClients(endpoint, tuning)[0]!;
  const release = (await redis.script('LOAD', RELEASE)) as string;
  let owners = 0;
  return async (id, work) => {
    const key = keyOf(id);
    const owner = `${process.pid}:${owners++}`;
    if (!(await redis.set(key, owner, 'PX', TTL, 'NX'))) throw new Error('The key is taken');
    await work();
    await redis.evalsha(release, 1, key, owner);
  };
}
