import type { Claim, StoreConnection } from '../../contract/store.js';
import { Deferred } from '../../core/deferred.js';
import type { StoreRequest } from '../transport/request.js';

interface Renewable {
  readonly claim: Claim;
  readonly storeToken: number | undefined;
  onRenewed(renewal: Renewal, given: number): void;
  onRenewalFault(): void;
}

/** One request to prolong a lease. */
export class Renewal implements StoreRequest<number> {
  /** Made on demand, since few renewals are awaited. */
  private outcome: Deferred<Error | undefined> | undefined;

  constructor(
    private readonly lease: Renewable,
    readonly ttl: number,
    readonly sentAt: number,
  ) {}

  get key(): string {
    return this.lease.claim.key;
  }

  /** Resolves when the lease has heard the outcome, with the fault if there was one. */
  settled(): Promise<Error | undefined> {
    return (this.outcome ??= new Deferred()).promise;
  }

  send(connection: StoreConnection): Promise<number> {
    return connection.renew(this.lease.claim, this.ttl, this.lease.storeToken);
  }

  onReply(given: number): void {
    this.lease.onRenewed(this, given);
    this.outcome?.resolve(undefined);
  }

  onFault(fault: Error): void {
    this.lease.onRenewalFault();
    this.outcome?.resolve(fault);
  }
}
