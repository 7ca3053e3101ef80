import type { StoreConnection } from '../../contract/store.js';
import type { RequestDeadline } from './request-deadlines.js';

/** Something to ask of a store. It has callbacks, since promises are a large part of a lock's cost. */
export interface StoreRequest<Reply> {
  /** The key that must be kept out of error messages. */
  readonly key?: string;
  /** The breaker does not hear of releases: a store may take them while it refuses all else. */
  readonly isRelease?: boolean;
  send(connection: StoreConnection): Promise<Reply>;
  onReply(reply: Reply): void;
  onFault(fault: Error): void;
  /** The request settled after its deadline, so it may have had its effect after all. */
  onLate?(): void;
}

/** One sending of a request. It ends with the reply, a fault or its deadline, whichever is first. */
export class InFlightRequest<Reply> implements RequestDeadline {
  dueAt = 0;
  earlier: RequestDeadline | undefined;
  later: RequestDeadline | undefined;

  constructor(
    private readonly request: StoreRequest<Reply>,
    readonly sentAt: number,
    private readonly onTimeout: (request: StoreRequest<Reply>) => void,
  ) {}

  onMissed(): void {
    this.onTimeout(this.request);
  }
}
