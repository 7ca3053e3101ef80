import type { StoreConnection } from '../../contract/store.js';
import type { Receiver } from '../../core/deferred.js';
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

/** Hears how each sending of a request went. */
export interface RequestMonitor {
  onReply<Reply>(inFlight: InFlightRequest<Reply>, reply: Reply): void;
  onError<Reply>(inFlight: InFlightRequest<Reply>, error: unknown): void;
  onTimeout<Reply>(inFlight: InFlightRequest<Reply>): void;
}

/** One sending of a request. It ends with the reply, a fault or its deadline, whichever is first. */
export class InFlightRequest<Reply> implements RequestDeadline, Receiver<Reply> {
  dueAt = 0;
  earlier: RequestDeadline | undefined;
  later: RequestDeadline | undefined;

  constructor(
    readonly request: StoreRequest<Reply>,
    readonly sentAt: number,
    private readonly monitor: RequestMonitor,
  ) {}

  resolve(reply: Reply): void {
    this.monitor.onReply(this, reply);
  }

  reject(error: unknown): void {
    this.monitor.onError(this, error);
  }

  onMissed(): void {
    this.monitor.onTimeout(this);
  }
}
