import type { Tally, VotingRound } from './tally.js';
import type { Voter } from './voter.js';

export type Operation = 'acquire' | 'extend' | 'release';

/** All that redlock learns from a server: whether it said yes to every request. */
export type Count = 1 | 0;

interface ServerCount {
  open: number;
  count: Count;
  readonly conclude: (count: Count) => void;
}

/** Like requests of one tick. redlock votes on them as one, since a vote costs it 25 promises. */
export class Round implements VotingRound {
  /** By the server's index in the list. */
  private readonly counts: ServerCount[] = [];
  /** The spare servers' votes. Unset once any vote is against. */
  private spareVotes: (() => void)[] | undefined = [];

  constructor(
    readonly operation: Operation,
    readonly tallies: readonly Tally[],
  ) {
    for (const tally of tallies) tally.round = this;
  }

  sendTo(voter: Voter): Promise<Count> {
    return new Promise((conclude) => {
      this.counts[voter.index] = { open: this.tallies.length, count: 1, conclude };
      for (const tally of this.tallies) voter[this.operation](tally);
    });
  }

  count(index: number, isApproval: boolean): void {
    const server = this.counts[index]!;
    if (!isApproval) server.count = 0;
    if (--server.open === 0) server.conclude(server.count);
    if (!isApproval) this.castSpareVotes();
  }

  ifNeeded(vote: () => void): void {
    if (this.spareVotes) this.spareVotes.push(vote);
    else vote();
  }

  private castSpareVotes(): void {
    const { spareVotes } = this;
    this.spareVotes = undefined;
    spareVotes?.forEach((vote) => vote());
  }
}
