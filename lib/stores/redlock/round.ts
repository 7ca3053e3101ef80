import type { Ballot } from './ballot.js';
import type { Voter } from './voter.js';

export type Motion = 'acquire' | 'extend' | 'release';

/** All that redlock learns from a server: whether it said yes to every ballot. */
export type Count = 1 | 0;

interface Tally {
  open: number;
  count: Count;
  readonly conclude: (count: Count) => void;
}

/** Like requests of one tick. redlock votes on them as one, since a vote costs it 25 promises. */
export class Round {
  /** By the server's place in the list. */
  private readonly tallies: Tally[] = [];
  /** Unset from the first dissent. */
  private undecided: (() => void)[] | undefined = [];

  constructor(
    readonly motion: Motion,
    readonly ballots: readonly Ballot[],
  ) {
    for (const ballot of ballots) ballot.round = this;
  }

  /** Gives each stake an id of its own, also where two of them bid for one key. */
  nameStakes(randomId: string): void {
    if (this.tallies.length > 0) return;
    const stem = randomId.slice(0, -2);
    this.ballots.forEach(({ stake }, i) => (stake.id = stem + i.toString(16).padStart(2, '0')));
  }

  putTo(voter: Voter): Promise<Count> {
    return new Promise((conclude) => {
      this.tallies[voter.place] = { open: this.ballots.length, count: 1, conclude };
      for (const ballot of this.ballots) voter[this.motion](ballot);
    });
  }

  count(place: number, isAye: boolean): void {
    const tally = this.tallies[place]!;
    if (!isAye) tally.count = 0;
    if (--tally.open === 0) tally.conclude(tally.count);
    if (!isAye) this.dissent();
  }

  /** Calls `vote` as soon as the other servers may not make a majority by themselves. */
  ifNeeded(vote: () => void): void {
    if (this.undecided) this.undecided.push(vote);
    else vote();
  }

  private dissent(): void {
    const { undecided } = this;
    this.undecided = undefined;
    undecided?.forEach((vote) => vote());
  }
}
