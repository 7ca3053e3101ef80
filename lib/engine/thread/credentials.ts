import { Deferred } from '../../core/deferred.js';
import { withDeadline } from '../../core/deadline.js';
import type { CredentialsReply } from './protocol.js';

/** The main thread may be blocked, which is when the worker is needed most. */
const LONGEST_WAIT = 50;
/** So that a connection that is opened during a stall finds recent ones. */
const REFRESH_INTERVAL = 30_000;

/** In the worker thread: stands in for a store's credentials function, which only the main thread has. */
export class RemoteCredentials {
  private asking: Deferred<unknown> | undefined;
  private last: { readonly value: unknown } | undefined;
  private refresh: NodeJS.Timeout | undefined;

  constructor(private readonly ask: (argument: unknown) => void) {}

  /** Gives the last credentials if new ones are slow to come. */
  readonly get = (argument?: unknown): Promise<unknown> => {
    if (!this.asking) this.ask(argument);
    this.refresh ??= setInterval(
      () => void this.get(argument).catch(() => undefined),
      REFRESH_INTERVAL,
    );
    const { promise } = (this.asking ??= new Deferred());
    const { last } = this;
    if (!last) return promise;
    return withDeadline(promise, LONGEST_WAIT, () => last.value).catch(() => last.value);
  };

  stop(): void {
    clearInterval(this.refresh);
  }

  onReply({ value, failure }: CredentialsReply): void {
    const { asking } = this;
    this.asking = undefined;
    if (failure !== undefined) return asking?.reject(new Error(failure));
    this.last = { value };
    asking?.resolve(value);
  }
}
