import type { LoggerService } from '@nestjs/common';
import type { LockEvents } from '../engine/events.js';

/** An outage hits every call, so each kind of line is written once in this many ms. */
const QUIET_PERIOD = 10_000;

/** Logs what an operator should know of. Lines name locks by label, never by key. */
export function logEvents(
  events: LockEvents,
  logger: Pick<LoggerService, 'log' | 'warn' | 'error'>,
): void {
  const quietUntil = new Map<string, number>();
  const warnSparingly = (topic: string, message: string): void => {
    if (performance.now() < (quietUntil.get(topic) ?? 0)) return;
    quietUntil.set(topic, performance.now() + QUIET_PERIOD);
    logger.warn(message);
  };

  events.on('lost', ({ label }) => {
    logger.error(`Lock ${JSON.stringify(label)} was lost before its work ended`);
  });
  events.on('retry', (_call, { attempt, delay, error }) => {
    logger.warn(`Retry ${attempt} in ${delay} ms: ${error.message}`);
  });
  events.on('degraded', ({ label, store }) => {
    const message = `Lock ${JSON.stringify(label)} is degraded: store "${store}" is down, so it excludes only within this process`;
    warnSparingly(`degraded ${store}`, message);
  });
  events.on('storeError', (store, error) => {
    warnSparingly(`error ${store}`, `Lock store "${store}" failed (${error.message})`);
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
