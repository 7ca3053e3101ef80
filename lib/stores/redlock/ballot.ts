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

/** All that redlock learns of a vote. */
export type Count = 1 | 0;

/** The votes on one request. redlock counts a refusal and a fault alike, and we must not. */
export class Ballot {
  readonly votes: Vote[] = [];
  fault: unknown;
  private isUnanimous = true;
  private undecided: (() => void)[] | undefined;

  constructor(
    readonly stake: Stake,
    readonly manner: Manner = 'try',
    readonly linger?: number,
  ) {}

  get denials(): number {
    return this.votes.filter((vote) => vote === 0).length;
  }

  record(vote: Vote): Count {
    this.votes.push(vote);
    if (vote === 1) return 1;
    this.dissent();
    return 0;
  }

  recordFault(fault: unknown): Count {
    this.fault ??= fault;
    this.dissent();
    return 0;
  }

  /** Calls `vote` as soon as the other servers may not make a majority by themselves. */
  ifNeeded(vote: () => void): void {
    if (this.isUnanimous) (this.undecided ??= []).push(vote);
    else vote();
  }

  private dissent(): void {
    this.isUnanimous = false;
    for (const vote of this.undecided?.splice(0) ?? []) vote();
  }
}
