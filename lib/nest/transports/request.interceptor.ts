import type { ServerResponse } from 'node:http';
import { HttpException } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import type { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { tap } from 'rxjs';
import type { Observable } from 'rxjs';
import { LockBusyError, LockError } from '../../core/errors.js';
import type { LockModuleOptions } from '../../create-lock-service.js';
import { withCancellation } from '../../engine/ownership/context.js';
import type { LockService } from '../../lock.service.js';
import { isServerError, logFailure } from './failures.js';
import { hasGlobalFilter, leaveToOtherFilters } from './message-errors.filter.js';

/** The status by which proxies such as nginx record a client that left. */
const CLIENT_CLOSED_REQUEST = 499;

/** Sees lock errors on their way to a client. A filter could not: an app's catch-all would hide it. */
export class RequestInterceptor implements NestInterceptor {
  constructor(
    private readonly host: HttpAdapterHost,
    private readonly config: ApplicationConfig,
    private readonly locks: LockService,
    private readonly options: LockModuleOptions,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const isHttp = context.getType() === 'http';
    if (!isHttp && context.getType() !== 'rpc') return next.handle();
    const result =
      isHttp && this.options.http?.cancelOnDisconnect
        ? withCancellation(disconnectSignal(context), () => next.handle())
        : next.handle();

    const onError = (error: unknown) => {
      if (!(error instanceof LockError)) return;
      if (!isHttp && !hasGlobalFilter(this.config, error)) return;
      leaveToOtherFilters(error);
      logFailure(this.locks.events, error);
      if (isHttp && error instanceof LockBusyError) this.adviseRetry(context, error);
    };
    return result.pipe(tap({ error: onError }));
  }

  private adviseRetry(context: ExecutionContext, error: LockBusyError): void {
    const { httpAdapter } = this.host;
    const response: unknown = context.switchToHttp().getResponse();
    if (isServerError(error) || httpAdapter.isHeadersSent(response)) return;
    httpAdapter.setHeader(response, 'Retry-After', String(error.retryAfter));
  }
}

function disconnectSignal(context: ExecutionContext): AbortSignal {
  const reply = context.switchToHttp().getResponse<ServerResponse & { raw?: ServerResponse }>();
  const response = reply.raw ?? reply;
  const disconnected = new AbortController();
  const onClose = () => {
    // After a whole answer, what the route left running is meant to go on.
    if (response.writableEnded) return;
    // An HttpException, which Nest does not log as a fault of the app.
    disconnected.abort(new HttpException('The client has disconnected', CLIENT_CLOSED_REQUEST));
  };
  // The client may have left during the guards.
  if (response.destroyed) onClose();
  else response.once('close', onClose);
  return disconnected.signal;
}
