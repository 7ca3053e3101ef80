import type { LoggerService } from '@nestjs/common';
import type { LockEvents } from '../engine/events.js';

const PERIOD = 10_000;

/** Logs what an operator should know of. Lines name locks by label, never by key. */
export function logEvents(
  events: LockEvents,
  logger: Pick<LoggerService, 'log' | 'warn' | 'error'>,
): void {
  const mayLogLoss = allowance(10);
  const mayLogDegraded = allowance(1);
  const mayLogFault = allowance(1);

  events.on('lost', ({ label, store }) => {
    if (!mayLogLoss(store)) return;
    logger.error(`Lock ${JSON.stringify(label)} was lost before its work ended`);
  });
  events.on('retry', (_call, { attempt, delay, error }) => {
    logger.warn(`Retry ${attempt} in ${delay} ms: ${error.message}`);
  });
  events.on('degraded', ({ label, store }) => {
    const message = `Lock ${JSON.stringify(label)} is degraded: store "${store}" is down, so it excludes only within this process`;
    if (mayLogDegraded(store)) logger.warn(message);
  });
  events.on('storeError', (store, error) => {
    if (mayLogFault(store)) logger.warn(`Lock store "${store}" failed (${error.message})`);
  });
  events.on('circuit', (store, open) => {
    if (open) logger.error(`The circuit breaker of lock store "${store}" is open`);
    else logger.log(`The circuit breaker of lock store "${store}" is closed`);
  });
  events.on('warning', (message, error) => {
    if (error === undefined) logger.warn(message);
    else logger.error(message, (error as Error | null)?.stack ?? error);
  });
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
