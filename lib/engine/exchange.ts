import type { StoreConnection } from '../contract/store.js';
import type { Deadline } from './deadlines.js';
import { LockUsageError } from '../core/errors.js';
import type { StoreLink } from './store-link.js';

export interface Request<T> {
  /** The key that must be kept out of error messages. */
  readonly key?: string;
  /** The breaker does not hear of releases: a store may take them while it refuses all else. */
  readonly isRelease?: boolean;
  send(connection: StoreConnection): Promise<T>;
  onReply(reply: T): void;
  onFault(fault: Error): void;
  /** The request settled after its deadline, so it may have had its effect after all. */
  onLate?(): void;
}

/** One sending of a request. It ends with the reply, a fault or its deadline, whichever is first. */
export class Exchange<T> implements Deadline {
  earlier: Deadline | undefined;
  later: Deadline | undefined;

  constructor(
    private readonly link: StoreLink,
    private readonly request: Request<T>,
    readonly dueAt: number,
  ) {}

  resolve(reply: T): void {
    const { link, request } = this;
    if (!link.deadlines.meet(this)) return request.onLate?.();
    if (!request.isRelease) link.breaker?.recordSuccess();
    request.onReply(reply);
  }

  reject(error: unknown): void {
    if (this.link.deadlines.meet(this)) this.fail(error);
    else this.request.onLate?.();
  }

  miss(): void {
    this.fail(new Error(`no reply in ${this.link.timeout} ms`));
  }

  private fail(error: unknown): void {
    const { link, request } = this;
    if (error instanceof LockUsageError) return request.onFault(error);
    const fault = link.sanitize(error, request.key);
    if (!request.isRelease) link.breaker?.recordFault(fault);
    link.events.emit('storeError', link.name, fault);
    request.onFault(fault);
  }
}
