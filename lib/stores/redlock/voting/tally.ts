import { Deferred } from '../../../core/deferred.js';
import type { LockAttempt } from './attempt.js';

/**
 * `try` asks once, and `copy` adds a server to those that hold a lock already. A number is how
 * many ms this process has waited for the key: it yields to one that has waited longer.
 */
export type AcquireMode = 'try' | 'copy' | number;

export type Refusal = [
  reason: 'taken' | 'later' | 'yield' | 'foreign',
  retryIn?: number,
  holder?: string,
];

/** Yes, "that lock is not here", or why a new lock cannot be had. */
export type Vote = 1 | 0 | Refusal;

/** The round in which a request is put to the vote. */
export interface VotingRound {
  count(index: number, isApproval: boolean): void;
  /** Calls `vote` as soon as the other servers may not make a majority by themselves. */
  ifNeeded(vote: () => void): void;
}

/** The votes on one request. redlock counts a refusal and a fault alike, and we must not. */
export class Tally {
  /** Whether the lock was won, extended, or held up to its release. */
  readonly outcome = new Deferred<boolean>();
  readonly refusals: Refusal[] = [];
  approvals = 0;
  denials = 0;
  faults = 0;
  firstFault: unknown;
  /** Unset for a request to one server, which is not put to the vote. */
  round: VotingRound | undefined;
  onVote: (() => void) | undefined;

  /** @param millis The lease length, or a release's linger. */
  constructor(
    readonly attempt: LockAttempt,
    readonly millis: number,
    readonly mode: AcquireMode = 'try',
  ) {}

  /** How many servers gave an answer. */
  get answers(): number {
    return this.approvals + this.denials + this.refusals.length;
  }

  get against(): number {
    return this.answers - this.approvals + this.faults;
  }

  record(index: number, vote: Vote): void {
    if (vote === 1) this.approvals++;
    else if (vote === 0) this.denials++;
    else this.refusals.push(vote);
    this.report(index, vote === 1);
  }

  recordFault(index: number, fault: unknown): void {
    this.faults++;
    this.firstFault ??= fault;
    this.report(index, false);
  }

  private report(index: number, isApproval: boolean): void {
    this.round?.count(index, isApproval);
    this.onVote?.();
  }
}
