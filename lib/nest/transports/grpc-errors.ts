import type { ArgumentsHost } from '@nestjs/common';
import type { LockError } from '../../core/errors.js';
import { isServerError, publicFailure } from './failures.js';

// The status codes of gRPC that stand for HTTP's 429, 500 and 503.
const RESOURCE_EXHAUSTED = 8;
const INTERNAL = 13;
const UNAVAILABLE = 14;

/** Each kind of gRPC method gets the call among its arguments. */
export function isGrpcCall(host: ArgumentsHost): boolean {
  const args = host.getArgs<({ sendMetadata?: unknown } | null | undefined)[]>();
  return args.some((arg) => typeof arg?.sendMetadata === 'function');
}

/** gRPC sends only a number and a text, and `UNKNOWN` for a code that is no number. */
export function grpcStatusOf(error: LockError): { code: number; message: string } {
  const { code, message } = publicFailure(error);
  const refusal = code === 'LOCK_STORE' ? UNAVAILABLE : RESOURCE_EXHAUSTED;
  return { code: isServerError(error) ? INTERNAL : refusal, message: `${code}: ${message}` };
}
