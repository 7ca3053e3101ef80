import { LockFactory } from '@verrou/core';
import { knexStore } from '@verrou/core/drivers/knex';
import { redisStore } from '@verrou/core/drivers/redis';
import type { Redis } from 'ioredis';
import knex, { type Knex } from 'knex';
import type { Endpoint, Kind, Tuning } from '../../protocol.js';
import { keyOf, TTL, type Locked } from '../contender.js';
import { redisClients } from '../redis-clients.js';

/** Shared by the tunings that differ in retry delay only, to stay within the server's limit. */
const pools = new Map<number, Knex>();

export function open(endpoint: Endpoint, _kind: Kind, tuning: Tuning): Locked {
  const locks = factoryFor(endpoint, tuning);
  return (id, work) => locks.createLock(keyOf(id), TTL).run(work);
}

export function factoryFor(endpoint: Endpoint, tuning: Tuning): LockFactory {
  // Its types name only Redis, but a Cluster has the commands that it uses.
  const driver = endpoint.redis
    ? redisStore({ connection: redisClients(endpoint, tuning)[0] as Redis })
    : knexStore({ connection: poolOf(endpoint.url, tuning.poolSize!) });
  return new LockFactory(driver.factory(), { retry: { delay: tuning.retryDelay } });
}

function poolOf(url: string, size: number): Knex {
  const client = url.startsWith('mysql') ? 'mysql2' : 'pg';
  const pool = pools.get(size) ?? knex({ client, connection: url, pool: { min: 0, max: size } });
  pools.set(size, pool);
  return pool;
}
