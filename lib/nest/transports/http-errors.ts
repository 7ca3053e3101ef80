import type { ServerResponse } from 'node:http';
import type { ArgumentsHost } from '@nestjs/common';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { LockBusyError, LockError } from '../../core/errors.js';
import type { LockEvents } from '../../engine/events.js';
import { isServerError, logFailure } from './failures.js';
import { leaveToOtherFilters } from './message-errors.filter.js';

/** What picks the filter for an HTTP error. Nest makes one for each route and middleware. */
interface Dispatcher {
  readonly applicationRef: object;
  next: (this: Dispatcher, error: unknown, host: ArgumentsHost) => void;
}

const eventsOfAdapter = new WeakMap<object, LockEvents>();
let isWatching = false;

/**
 * Logs an app's lock errors, and adds `Retry-After`, just before its filters get them. An interceptor
 * would miss those of middleware, guards and outer interceptors, and a catch-all would hide a filter.
 */
export function watchHttpErrors(adapter: object | undefined, events: LockEvents): void {
  if (!adapter) return;
  eventsOfAdapter.set(adapter, events);
  if (!isWatching) watchDispatchers();
  isWatching = true;
}

function watchDispatchers(): void {
  const prototype = ExceptionsHandler.prototype as unknown as Dispatcher;
  const { next } = prototype;
  prototype.next = function (error, host) {
    const events = eventsOfAdapter.get(this.applicationRef);
    if (events && error instanceof LockError) {
      leaveToOtherFilters(error);
      logFailure(events, error);
      adviseRetry(responseOf(host), error);
    }
    next.call(this, error, host);
  };
}

function adviseRetry(response: ServerResponse, error: LockError): void {
  if (!(error instanceof LockBusyError) || isServerError(error) || response.headersSent) return;
  response.setHeader('Retry-After', String(error.retryAfter));
}

/** Node's own response, which Fastify wraps everywhere but in middleware. */
export function responseOf(host: ArgumentsHost): ServerResponse {
  const reply = host.switchToHttp().getResponse<ServerResponse & { raw?: ServerResponse }>();
  return reply.raw ?? reply;
}
