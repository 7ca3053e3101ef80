import type { StoreConnection } from '../contract/store.js';
import type { Request } from './exchange.js';
import type { Lease } from './lease.js';

/** One request to prolong a lease. Few are awaited, so its promise is made on demand. */
export class Renewal implements Request<number> {
  private outcome: Promise<Error | undefined> | undefined;
  private settle: ((fault?: Error) => void) | undefined;

  constructor(
    private readonly lease: Lease,
    readonly ttl: number,
    readonly sentAt: number,
  ) {}

  get key(): string {
    return this.lease.claim.key;
  }

  /** Resolves when the lease has heard the outcome, with the fault if there was one. */
  settled(): Promise<Error | undefined> {
    return (this.outcome ??= new Promise((resolve) => (this.settle = resolve)));
  }

  send(connection: StoreConnection): Promise<number> {
    return connection.renew(this.lease.claim, this.ttl, this.lease.storeToken);
  }

  onReply(given: number): void {
    this.lease.onRenewed(this, given);
    this.settle?.();
  }

  onFault(fault: Error): void {
    this.lease.onRenewalFault();
    this.settle?.(fault);
  }
}
