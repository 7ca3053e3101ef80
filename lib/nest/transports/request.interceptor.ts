import { HttpException } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { catchError, tap, throwError } from 'rxjs';
import type { Observable } from 'rxjs';
import { LockError } from '../../core/errors.js';
import type { LockModuleOptions } from '../../create-lock-service.js';
import { withCancellation } from '../../engine/ownership/context.js';
import type { LockService } from '../../lock.service.js';
import { logFailure } from './failures.js';
import { responseOf } from './http-errors.js';
import { hasGlobalFilter, leaveToOtherFilters } from './message-errors.filter.js';

/** The status by which proxies such as nginx record a client that left. */
const CLIENT_CLOSED_REQUEST = 499;

/** The key under which `@Sse` keeps its metadata. */
const IS_EVENT_STREAM = '__sse__';

/** Does what needs a request's own context, or must come before the app's filters. */
export class RequestInterceptor implements NestInterceptor {
  constructor(
    private readonly config: ApplicationConfig,
    private readonly locks: LockService,
    private readonly options: LockModuleOptions,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const type = context.getType();
    if (type === 'rpc')
      return next.handle().pipe(tap({ error: (error) => this.yieldToGlobalFilter(error) }));
    if (type !== 'http') return next.handle();
    const result = this.options.http?.cancelOnDisconnect
      ? withCancellation(disconnectSignal(context), () => next.handle())
      : next.handle();
    if (!Reflect.getMetadata(IS_EVENT_STREAM, context.getHandler())) return result;
    return result.pipe(catchError((error) => throwError(() => this.maskInStream(context, error))));
  }

  private yieldToGlobalFilter(error: unknown): void {
    if (!(error instanceof LockError) || !hasGlobalFilter(this.config, error)) return;
    leaveToOtherFilters(error);
    logFailure(this.locks.events, error);
  }

  /** Once server-sent events have begun, no filter runs, and Nest sends the error's own message. */
  private maskInStream(context: ExecutionContext, error: unknown): unknown {
    if (!(error instanceof LockError) || !responseOf(context).headersSent) return error;
    logFailure(this.locks.events, error);
    return new HttpException(error.getResponse(), error.getStatus());
  }
}

function disconnectSignal(context: ExecutionContext): AbortSignal {
  const response = responseOf(context);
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
