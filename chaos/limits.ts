import toMs, { type StringValue } from 'ms';
import { POLL_INTERVAL, WAITER_TTL } from 'nestjs-distributed-lock';
import type { Limits } from './checker/index.js';

/** The default, which the workers keep. */
export const STORE_TIMEOUT = 2000;

/** The default time that Redis gives holders to reclaim their locks, with a margin. */
export const RESTART_GRACE = 2500;

/** What the docs promise on the store at `url`. Where `mayLose` is off, no fault excuses a loss. */
export function limitsFor(url: string, mayLose: boolean): Limits {
  const parameters = new URLSearchParams(url.split('?')[1]);
  const session = url.startsWith('zookeeper:')
    ? toMs((parameters.get('sessionTimeout') ?? '30s') as StringValue)
    : undefined;
  const endsWithConnection = parameters.get('strategy') === 'row-lock';
  return {
    tolerance(ttl) {
      if (endsWithConnection) return 0;
      return mayLose ? Math.min((2 * ttl) / 3, (session ?? Infinity) / 3) : Infinity;
    },
    lifetime: (ttl) => Math.max(ttl, session ?? 0, WAITER_TTL),
    reconnect: STORE_TIMEOUT / 2,
    recovery: STORE_TIMEOUT + 1000,
    detection: POLL_INTERVAL + STORE_TIMEOUT + 500,
    grace: RESTART_GRACE,
    latency: 200,
    hasSessions: session !== undefined,
  };
}
