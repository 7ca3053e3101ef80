import type { Claim } from '../../contract/store.js';
import type { LossCause } from '../events.js';
import type { Verdict } from './verdict.js';

export interface HoldListener {
  /** Called at most once, and also when only the answer to the release shows the loss. */
  onLost(cause: LossCause): void;
  /** The store no longer keeps the key for a lost hold that nobody has released. */
  onLapsed(): void;
}

/** One call's possession of one key: a whole lease, or a turn on a shared one. */
export interface Hold {
  readonly claim: Claim;
  readonly token: number | undefined;
  /** Whether it comes from the in-process fallback, and so excludes no other process. */
  readonly degraded: boolean;
  /** Whether the key is certainly held now. It reads the clock. */
  readonly held: boolean;
  /** Whether it is held, and has the two thirds of its ttl that work must start with. */
  readonly isFresh: boolean;
  listen(listener: HoldListener | undefined): void;
  /** Like `held`, but where that is not known yet, it waits for the answer. */
  check(): Verdict;
  /** Asks the store. Resolves `false` when it says that the key was not held up to now. */
  confirm(): Promise<boolean>;
  /** Its call has to wait after all, so the limits must not run until `begin`. */
  postponeLimits(): void;
  /**
   * The work of a call that waited with this key is about to begin. Starts the limits, and renews the
   * lease if it has to. Rejects when the store fails.
   */
  begin(): Promise<unknown> | undefined;
  /** Resolves whether the key is still held, and rejects when the store fails. */
  extend(ttl: number): Promise<boolean>;
  /** Leaves the key to a ticket. Resolves whether it was held, and rejects when the store fails. */
  transfer(ticket: string, ttl: number): Promise<boolean>;
  /** Whether the key was held up to now, by the store's word. `unused` waives `holdAtLeast`. */
  release(unused?: boolean): Verdict;
  /** Whether the key was held up to now, by our own clock. */
  releaseLazily(): Verdict;
  /** Counts the hold as lost, but leaves the key taken under the work that still runs. */
  abandon(): void;
}
