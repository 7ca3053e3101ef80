import { Cluster, Redis } from 'ioredis';
import type { Endpoint, Tuning } from '../protocol.js';

export const addressesOf = ({ redis }: Endpoint): { host: string; port: number }[] =>
  redis!.ports.map((port) => ({ host: '127.0.0.1', port }));

/** One client for each server of a quorum, and a single client otherwise. */
export function redisClients(endpoint: Endpoint, tuning: Tuning): (Redis | Cluster)[] {
  const options = { enableAutoPipelining: tuning.autoPipelining };
  const addresses = addressesOf(endpoint);
  return endpoint.redis!.topology === 'cluster'
    ? [new Cluster(addresses, options)]
    : addresses.map((address) => new Redis({ ...address, ...options }));
}

/** Retries without end, so that no wait of a peer is cut short. */
export const redlockSettings = ({ retryDelay = 1 }: Tuning) => ({
  retryCount: -1,
  retryDelay,
  retryJitter: Math.floor(retryDelay / 2),
});
