import { HttpException, HttpStatus } from '@nestjs/common';

export type LockErrorCode = 'LOCK_BUSY' | 'LOCK_STORE' | 'LOCK_LOST' | 'LOCK_USAGE';

const PUBLIC_MESSAGES: Record<LockErrorCode, string> = {
  LOCK_BUSY: 'The resource is busy',
  LOCK_STORE: 'The lock service is unavailable',
  LOCK_LOST: 'The lock was lost before the work ended',
  LOCK_USAGE: 'Internal server error',
};

/**
 * Keys often hold personal data. So `message` names a lock by its label, the HTTP body is generic,
 * and `key` is a getter, which loggers do not print.
 */
export abstract class LockError extends HttpException {
  readonly #key: string | undefined;
  #status: number;

  protected constructor(
    readonly code: LockErrorCode,
    status: number,
    message: string,
    key?: string,
    cause?: Error,
  ) {
    super({ statusCode: status, code, message: PUBLIC_MESSAGES[code] }, status, { cause });
    this.message = message;
    this.#key = key;
    this.#status = status;
  }

  get key(): string | undefined {
    return this.#key;
  }

  override getStatus(): number {
    return this.#status;
  }

  /** @internal The error broke off another lock's work, so a client must not simply retry. */
  markUnsafeToRetry(): void {
    this.#status = HttpStatus.INTERNAL_SERVER_ERROR;
    Object.assign(this.getResponse(), { statusCode: this.#status });
  }
}

/** The lock was not granted within `wait`. The work did not run. */
export class LockBusyError extends LockError {
  /** Seconds, for the `Retry-After` header. */
  readonly retryAfter = 1;

  constructor(
    message: string,
    key?: string,
    /**
     * `foreign` when something that is not a lock has the lock's name in the store, and `deadlock`
     * when the call was refused to break a cycle.
     */
    readonly reason: 'timeout' | 'foreign' | 'deadlock' = 'timeout',
    status: number = HttpStatus.TOO_MANY_REQUESTS,
  ) {
    super('LOCK_BUSY', status, message, key);
  }
}

/** The store is unreachable or slow, its breaker is open, or the app is closing. The work did not run. */
export class LockStoreError extends LockError {
  constructor(message: string, key?: string, cause?: Error) {
    super('LOCK_STORE', HttpStatus.SERVICE_UNAVAILABLE, message, key, cause);
  }
}

/** The lease ended before the work did, so someone else may have held the key meanwhile. */
export class LockLostError<Result = unknown> extends LockError {
  readonly #result: Result | undefined;

  constructor(message: string, key?: string, result?: Result) {
    super('LOCK_LOST', HttpStatus.INTERNAL_SERVER_ERROR, message, key);
    this.#result = result;
  }

  /** What the work returned, if it ran to its end. */
  get result(): Result | undefined {
    return this.#result;
  }
}

/** A bad key or option, or one that the store cannot honour. */
export class LockUsageError extends LockError {
  constructor(message: string, key?: string) {
    super('LOCK_USAGE', HttpStatus.INTERNAL_SERVER_ERROR, message, key);
  }
}
