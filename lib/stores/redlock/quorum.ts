import * as redlock from 'redlock';
import type { Client } from 'redlock';
import { LockUsageError } from '../../core/errors.js';
import type { Ballot } from './ballot.js';
import { Round } from './round.js';
import type { Motion } from './round.js';
import type { Voter } from './voter.js';

// The peer range admits version 4, or an app that has it could not install us for another store.
if (!redlock.ExecutionError) {
  throw new LockUsageError('redlockStore needs version 5: npm install redlock@5.0.0-beta.2');
}

/** In this order, a lock is not extended after its release, nor found taken before it. */
const MOTIONS = ['extend', 'release', 'acquire'] as const;

/** A stake's place in its round must fit in two hex digits. */
const ROUND_SIZE = 256;

/** Each ballot has a time of its own, and the engine judges expiry, on the monotonic clock. */
const ANY_TIME = 1;

/** Puts requests to the vote with `redlock`, whose clients are our voters. */
export class Quorum {
  readonly majority: number;
  private readonly redlock: redlock.default<Round>;
  private readonly agenda: Record<Motion, Ballot[]> = { extend: [], release: [], acquire: [] };
  private isScheduled = false;

  constructor(readonly voters: readonly Voter[]) {
    this.majority = (voters.length + 1) / 2;
    const clients = voters.map((voter) => this.clientFor(voter));
    this.redlock = new redlock.default(clients, { retryCount: 0 });
  }

  /** Resolves the ballot's outcome, or rejects if too few servers answer to tell. */
  put(motion: Motion, ballot: Ballot): Promise<boolean> {
    this.agenda[motion].push(ballot);
    if (!this.isScheduled) process.nextTick(this.openRounds);
    this.isScheduled = true;
    return ballot.outcome.promise;
  }

  /** The answers of all servers that give one, if they are a majority. */
  async survey<Answer>(ask: (voter: Voter) => Promise<Answer>): Promise<Answer[]> {
    const outcomes = await Promise.allSettled(this.voters.map(ask));
    const answers = outcomes.flatMap((one) => (one.status === 'fulfilled' ? [one.value] : []));
    if (answers.length >= this.majority) return answers;
    throw noMajority(outcomes.find((one) => one.status === 'rejected')?.reason);
  }

  private readonly openRounds = (): void => {
    this.isScheduled = false;
    for (const motion of MOTIONS) {
      while (this.agenda[motion].length > 0) {
        const ballots = this.agenda[motion].splice(0, ROUND_SIZE);
        this.vote(new Round(motion, ballots)).then(
          () => ballots.forEach(({ outcome }) => outcome.resolve(true)),
          () => ballots.forEach((ballot) => this.recount(motion, ballot)),
        );
      }
    }
  };

  private vote(round: Round): Promise<unknown> {
    if (round.motion === 'acquire') return this.redlock.acquire([round], ANY_TIME);
    const lock = new redlock.Lock(this.redlock, [round], '', [], Infinity);
    if (round.motion === 'extend') return this.redlock.extend(lock, ANY_TIME);
    return this.redlock.release(lock);
  }

  /** Settles one ballot of a round that was lost, as soon as its own votes tell enough. */
  private recount(motion: Motion, ballot: Ballot): void {
    const { majority, voters } = this;
    const { stake, outcome } = ballot;
    let hasPartialLock = motion === 'acquire';
    ballot.onVote = () => {
      if (hasPartialLock && ballot.nays >= majority) {
        hasPartialLock = false;
        for (const voter of voters) voter.withdraw(stake);
      }
      const verdict = verdictOn(motion, ballot, majority);
      if (verdict === undefined && ballot.ayes + ballot.nays < voters.length) return;
      ballot.onVote = undefined;
      if (verdict === undefined) outcome.reject(noMajority(ballot.firstFault));
      else outcome.resolve(verdict);
    };
    ballot.onVote();
  }

  private clientFor(voter: Voter): Client<Round> {
    return {
      evalsha: (hash, _keys, [round, id]) => {
        if (round.motion !== 'acquire') return round.putTo(voter);
        // redlock would take back the whole of a lost round, but the recount spares its winners.
        if (hash !== this.redlock.scripts.acquireScript.hash) return Promise.resolve(1);
        round.nameStakes(id);
        return round.putTo(voter);
      },
    };
  }
}

function verdictOn(motion: Motion, ballot: Ballot, majority: number): boolean | undefined {
  if (ballot.ayes >= majority) return true;
  if (ballot.denials >= majority) return false;
  if (motion === 'extend' || ballot.nays < majority || ballot.answers < majority) return undefined;
  // A release needs a majority to deny that the lock was held.
  return motion === 'release';
}

function noMajority(fault: unknown): Error {
  return new Error(`no majority of the servers answered; ${(fault as Error).message}`);
}
