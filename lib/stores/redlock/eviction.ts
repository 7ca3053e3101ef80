import type { Finding } from '../../contract/store.js';
import { ok, problem } from '../redis-client/diagnose.js';
import type { Info } from '../redis-client/commands/server-info.js';

/**
 * Locks are keys with an expiry, as the `redlock` package needs them, and every policy but one
 * evicts such keys. A server with an error here gets no new locks.
 */
export function evictionFinding(info: Info | undefined): Finding {
  if (!info) {
    const message = 'Redis refuses INFO, so there is no telling whether it evicts locks';
    return problem('error', message, 'Allow it with +info, or use redisStore');
  }
  const { maxmemory, maxmemory_policy: policy } = info;
  if (policy === 'noeviction' || maxmemory === '0') return ok('Redis evicts no keys');
  const remedy = 'Set maxmemory-policy to noeviction, or use redisStore, which is safe on a cache';
  return policy
    ? problem(
        'error',
        `The policy ${policy} can evict held locks, so this server gets none`,
        remedy,
      )
    : problem(
        'warning',
        'Redis hides its eviction policy; it gets no new locks whenever it evicts keys',
        remedy,
      );
}
