import type { Claim } from '../contract/store.js';

/** This process's grip on one key, which a call and the calls nested in it share. */
export interface Hold {
  readonly claim: Claim;
  readonly token: number | undefined;
  /** Whether it comes from the in-process fallback, and so excludes no other process. */
  degraded: boolean;
  /** Told once, when the hold is lost. */
  owner: { lose(): void } | undefined;
  /** Reads the clock. Once it is `false` it stays so. */
  readonly held: boolean;
  /** Resolves whether the key is still held, and rejects when the store fails. */
  extend(ttl: number): Promise<boolean>;
  /** Resolves `false` when the store says that the key was not held up to now. */
  confirm(): Promise<boolean>;
  /** Resolves whether the key was held up to now. `unused` waives `holdAtLeast`. */
  release(unused?: boolean): Promise<boolean>;
  /** Counts the hold as lost, but leaves the key taken under the work that still runs. */
  abandon(): void;
}
