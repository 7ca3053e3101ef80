import { HttpStatus, Inject, Injectable } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { tap } from 'rxjs';
import type { Observable } from 'rxjs';
import { LockBusyError } from './engine/errors.js';

/** Adds `Retry-After` to busy responses. A filter could not: an app's catch-all would hide it. */
@Injectable()
export class RetryAfterInterceptor implements NestInterceptor {
  constructor(@Inject(HttpAdapterHost) private readonly host: HttpAdapterHost) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    return next.handle().pipe(tap({ error: (error) => this.advise(context, error) }));
  }

  private advise(context: ExecutionContext, error: unknown): void {
    if (!(error instanceof LockBusyError)) return;
    if (error.getStatus() === (HttpStatus.INTERNAL_SERVER_ERROR as number)) return;
    const { httpAdapter } = this.host;
    const response: unknown = context.switchToHttp().getResponse();
    if (httpAdapter.isHeadersSent(response)) return;
    httpAdapter.setHeader(response, 'Retry-After', String(error.retryAfter));
  }
}
