import type { LoggerService } from '@nestjs/common';
import { LockError } from '../core/errors.js';
import type { LockEvents, LossCause } from '../engine/events.js';

const PERIOD = 10_000;
const MOST_KEYS = 10;

const CAUSES: Record<LossCause, string> = {
  stalled: 'this process did not run in time to renew it',
  unreachable: 'the store did not answer its renewals',
  revoked: 'the store no longer had it',
  expired: 'its fixed lease ran out',
  maxHold: 'the work outlasted maxHold',
  shutdown: 'the work outlasted shutdownTimeout',
};

/** Logs what an operator should know of. Lines name locks by label, and by key only with `logKeys`. */
export function logEvents(
  events: LockEvents,
  logger: Pick<LoggerService, 'log' | 'warn' | 'error'>,
  logKeys: boolean,
): void {
  const withKeys = (line: string, keys: readonly string[]) =>
    logKeys && keys.length > 0 ? `${line} [${describeKeys(keys)}]` : line;
  const mayLogLoss = allowance(10);
  const mayLogDegraded = allowance(1);
  const mayLogFault = allowance(1);

  events.on('lost', ({ label, store, keys }, { cause, token, held }) => {
    if (!mayLogLoss(store)) return;
    const facts = `cause ${cause}, token ${token ?? 'none'}, held ${Math.round(held)} ms`;
    const message = `Lock ${JSON.stringify(label)} was lost before its work ended: ${CAUSES[cause]} (${facts})`;
    logger.error(withKeys(message, keys));
  });
  events.on('retry', ({ keys }, { attempt, delay, error }) => {
    logger.warn(withKeys(`Retry ${attempt} in ${delay} ms: ${error.message}`, keys));
  });
  events.on('degraded', ({ label, store, keys }) => {
    const message = `Lock ${JSON.stringify(label)} is degraded: store "${store}" is down, so it excludes only within this process`;
    if (mayLogDegraded(store)) logger.warn(withKeys(message, keys));
  });
  events.on('storeError', (store, error) => {
    if (mayLogFault(store)) logger.warn(`Lock store "${store}" failed (${error.message})`);
  });
  events.on('circuit', (store, open) => {
    if (open) logger.error(`The circuit breaker of lock store "${store}" is open`);
    else logger.log(`The circuit breaker of lock store "${store}" is closed`);
  });
  events.on('warning', (message, error) => {
    if (error === undefined) return void logger.warn(message);
    const keys = error instanceof LockError && error.key !== undefined ? [error.key] : [];
    logger.error(withKeys(message, keys), (error as Error | null)?.stack ?? error);
  });
}

/** Quoted, so that a key cannot end the line or forge another. */
function describeKeys(keys: readonly string[]): string {
  const shown = keys.slice(0, MOST_KEYS).map((key) => JSON.stringify(key));
  const more = keys.length > MOST_KEYS ? ` and ${keys.length - MOST_KEYS} more` : '';
  return `${keys.length === 1 ? 'key' : 'keys'} ${shown.join(', ')}${more}`;
}

/** An outage hits every call, so each store gets only so many lines of a kind in a period. */
function allowance(lines: number): (store: string) => boolean {
  const periods = new Map<string, { endsAt: number; used: number }>();
  return (store) => {
    const now = performance.now();
    if (now >= (periods.get(store)?.endsAt ?? 0))
      periods.set(store, { endsAt: now + PERIOD, used: 0 });
    return periods.get(store)!.used++ < lines;
  };
}
