import { Deferred } from '../../core/deferred.js';
import type { Round } from './round.js';
import type { Stake } from './stake.js';

/**
 * `try` asks once, and `copy` adds a server to those that hold a lock already. A number is how
 * many ms this process has waited for the key: it stands back for one that has waited longer.
 */
export type Manner = 'try' | 'copy' | number;

export type Refusal = [
  reason: 'taken' | 'later' | 'yield' | 'foreign',
  retryIn?: number,
  rival?: string,
];

/** Yes, "that lock is not here", or why a new lock cannot be had. */
export type Vote = 1 | 0 | Refusal;

/** The votes on one request. redlock counts a refusal and a fault alike, and we must not. */
export class Ballot {
  /** Whether the lock was won, extended, or held up to its release. */
  readonly outcome = new Deferred<boolean>();
  readonly refusals: Refusal[] = [];
  ayes = 0;
  denials = 0;
  faults = 0;
  firstFault: unknown;
  /** Unset for a request to one server, which is not put to the vote. */
  round: Round | undefined;
  onVote: (() => void) | undefined;

  /** @param millis The lease length, or a release's linger. */
  constructor(
    readonly stake: Stake,
    readonly millis: number,
    readonly manner: Manner = 'try',
  ) {}

  /** How many servers gave an answer. */
  get answers(): number {
    return this.ayes + this.denials + this.refusals.length;
  }

  get nays(): number {
    return this.answers - this.ayes + this.faults;
  }

  record(place: number, vote: Vote): void {
    if (vote === 1) this.ayes++;
    else if (vote === 0) this.denials++;
    else this.refusals.push(vote);
    this.report(place, vote === 1);
  }

  recordFault(place: number, fault: unknown): void {
    this.faults++;
    this.firstFault ??= fault;
    this.report(place, false);
  }

  private report(place: number, isAye: boolean): void {
    this.round?.count(place, isAye);
    this.onVote?.();
  }
}
