import { randomBytes } from 'node:crypto';
import * as redlock from 'redlock';
import type { Client, Lock } from 'redlock';
import { LockUsageError } from '../../engine/errors.js';
import { Ballot } from './ballot.js';
import type { Manner, Refusal } from './ballot.js';
import type { Stake } from './stake.js';
import type { Voter } from './voter.js';

// The peer range admits version 4, or an app that has it could not install us for another store.
if (!redlock.ExecutionError) {
  throw new LockUsageError('redlockStore needs version 5: npm install redlock@5.0.0-beta.2');
}

/** Counts its ids up from a random start, which costs far less than new random bytes for each. */
class CountingRedlock extends redlock.default<Ballot> {
  private readonly stem = randomBytes(10).toString('hex');
  private count = 0;

  protected override _random(): string {
    return this.stem + (this.count++).toString(16).padStart(12, '0');
  }
}

/**
 * Puts requests to the vote with `redlock`, which counts to a majority and takes back a partial
 * lock. Its clients are our voters, which batch, time out and outlast restarts.
 */
export class Quorum {
  readonly majority: number;
  private readonly redlock: redlock.default<Ballot>;

  constructor(readonly voters: readonly Voter[]) {
    this.majority = (voters.length + 1) / 2;
    const clients = voters.map((voter) => this.clientFor(voter));
    this.redlock = new CountingRedlock(clients, { retryCount: 0 });
  }

  /** Resolves the refusals that kept the stake from a majority, or nothing if it won. */
  async acquire(stake: Stake, ttl: number, manner: Manner): Promise<Refusal[] | undefined> {
    const ballot = new Ballot(stake, manner);
    try {
      await this.redlock.acquire([ballot], ttl);
      return undefined;
    } catch (defeat) {
      await this.settle(ballot, defeat, () => ballot.votes.length >= this.majority);
      return ballot.votes.filter((vote) => typeof vote === 'object');
    }
  }

  /** Resolves `false` when a majority does not have the lock. */
  async extend(stake: Stake, ttl: number): Promise<boolean> {
    const ballot = new Ballot(stake);
    try {
      await this.redlock.extend(this.lockOf(ballot), ttl);
      return true;
    } catch (defeat) {
      await this.settle(ballot, defeat, () => ballot.denials >= this.majority);
      return false;
    }
  }

  /** Resolves `false` when a majority did not have the lock. */
  async release(stake: Stake, linger: number): Promise<boolean> {
    const ballot = new Ballot(stake, undefined, linger);
    try {
      await this.redlock.release(this.lockOf(ballot));
      return true;
    } catch (defeat) {
      await this.settle(ballot, defeat, () => ballot.votes.length >= this.majority);
      return ballot.denials < this.majority;
    }
  }

  /** The answers of all servers that give one, if they are a majority. */
  async survey<Answer>(ask: (voter: Voter) => Promise<Answer>): Promise<Answer[]> {
    const outcomes = await Promise.allSettled(this.voters.map(ask));
    const answers = outcomes.flatMap((one) => (one.status === 'fulfilled' ? [one.value] : []));
    if (answers.length >= this.majority) return answers;
    throw noMajority(outcomes.find((one) => one.status === 'rejected')?.reason);
  }

  /** Waits for the last votes if those so far prove nothing, and throws if all of them do not. */
  private async settle(ballot: Ballot, defeat: unknown, isClear: () => boolean): Promise<void> {
    if (!(defeat instanceof redlock.ExecutionError)) throw defeat;
    if (!isClear()) await defeat.attempts[0];
    if (!isClear()) throw noMajority(ballot.fault);
  }

  /** redlock would judge expiry by the wall clock. The engine does so by the monotonic one. */
  private lockOf(ballot: Ballot): Lock<Ballot> {
    return new redlock.Lock(this.redlock, [ballot], ballot.stake.id, [], Infinity);
  }

  private clientFor(voter: Voter): Client<Ballot> {
    return {
      evalsha: (hash, _keys, [ballot, id, ttl = 0]) => {
        const { acquireScript, extendScript } = this.redlock.scripts;
        ballot.stake.id = id;
        if (hash === acquireScript.hash) return voter.acquire(ballot, ttl);
        if (hash === extendScript.hash) return voter.extend(ballot, ttl);
        if (ballot.linger !== undefined) return voter.release(ballot, ballot.linger);
        // redlock is taking back a partial lock, and a server that hangs must not delay the answer.
        voter.withdraw(ballot.stake);
        return Promise.resolve(1);
      },
    };
  }
}

function noMajority(fault: unknown): Error {
  return new Error(`no majority of the servers answered; ${(fault as Error).message}`);
}
