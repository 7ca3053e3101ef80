import { HttpStatus } from '@nestjs/common';
import { LockLostError } from '../../core/errors.js';
import type { LockError, LockErrorCode } from '../../core/errors.js';
import type { LockEvents } from '../../engine/events.js';

/** What a client may know of an error: no label, hint or address. */
export interface PublicFailure {
  readonly statusCode: number;
  readonly code: LockErrorCode;
  readonly message: string;
}

export function publicFailure(error: LockError): PublicFailure {
  const { statusCode, code, message } = error.getResponse() as PublicFailure;
  return { statusCode, code, message };
}

export function isServerError(error: LockError): boolean {
  return error.getStatus() === (HttpStatus.INTERNAL_SERVER_ERROR as number);
}

/**
 * Logs an error on its way out of the app, unless it is a plain refusal that a client will hear.
 * Nest logs no `HttpException`, and the client is not told the cause.
 */
export function logFailure(events: LockEvents, error: LockError, { isHeard = true } = {}): void {
  // A loss was logged when it was noticed, with its cause.
  if (error instanceof LockLostError) return;
  if (!isHeard) events.emit('warning', `An event handler failed: ${error.message}`, error);
  else if (isServerError(error)) events.emit('warning', error.message, error);
}
