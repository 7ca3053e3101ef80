import { HttpStatus, Inject, Injectable } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { tap } from 'rxjs';
import type { Observable } from 'rxjs';
import { LockBusyError, LockUsageError } from '../core/errors.js';
import { LockService } from '../lock.service.js';

/** Sees lock errors on their way to a client. A filter could not: an app's catch-all would hide it. */
@Injectable()
export class HttpErrorsInterceptor implements NestInterceptor {
  constructor(
    @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
    @Inject(LockService) private readonly locks: LockService,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    return next.handle().pipe(tap({ error: (error) => this.onError(context, error) }));
  }

  private onError(context: ExecutionContext, error: unknown): void {
    // Nest logs no HttpException, and the client is not told the cause.
    if (error instanceof LockUsageError) this.locks.events.emit('warning', error.message, error);
    if (error instanceof LockBusyError) this.adviseRetry(context, error);
  }

  private adviseRetry(context: ExecutionContext, error: LockBusyError): void {
    if (error.getStatus() === (HttpStatus.INTERNAL_SERVER_ERROR as number)) return;
    const { httpAdapter } = this.host;
    const response: unknown = context.switchToHttp().getResponse();
    if (httpAdapter.isHeadersSent(response)) return;
    httpAdapter.setHeader(response, 'Retry-After', String(error.retryAfter));
  }
}
