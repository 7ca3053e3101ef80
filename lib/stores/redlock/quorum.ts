import { randomBytes } from 'node:crypto';
import Redlock, { ExecutionError, Lock } from 'redlock';
import type { Client } from 'redlock';
import { Ballot } from './ballot.js';
import type { Manner, Refusal } from './ballot.js';
import type { Voter } from './voter.js';

/** Counts its ids up from a random start, which costs far less than new random bytes for each. */
class CountingRedlock extends Redlock<Ballot> {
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
  private readonly redlock: Redlock<Ballot>;

  constructor(readonly voters: readonly Voter[]) {
    this.majority = (voters.length + 1) / 2;
    const clients = voters.map((voter) => this.clientFor(voter));
    this.redlock = new CountingRedlock(clients, { retryCount: 0 });
  }

  /** Resolves the new lock's id, or the refusals that kept it from a majority. */
  async acquire(key: string, ttl: number, manner: Manner): Promise<string | Refusal[]> {
    const ballot = new Ballot(key, manner);
    try {
      return (await this.redlock.acquire([ballot], ttl)).value;
    } catch (defeat) {
      await this.settle(ballot, defeat, () => ballot.votes.length >= this.majority);
      return ballot.votes.filter((vote) => typeof vote === 'object');
    }
  }

  /** Resolves `false` when a majority does not have the lock. */
  async extend(key: string, id: string, ttl: number): Promise<boolean> {
    const ballot = new Ballot(key);
    try {
      await this.redlock.extend(this.lockOf(ballot, id), ttl);
      return true;
    } catch (defeat) {
      await this.settle(ballot, defeat, () => ballot.denials >= this.majority);
      return false;
    }
  }

  /** Resolves `false` when a majority did not have the lock. */
  async release(key: string, id: string, linger: number): Promise<boolean> {
    const ballot = new Ballot(key, undefined, linger);
    try {
      await this.redlock.release(this.lockOf(ballot, id));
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
    if (!(defeat instanceof ExecutionError)) throw defeat;
    if (!isClear()) await defeat.attempts[0];
    if (!isClear()) throw noMajority(ballot.fault);
  }

  /** redlock would judge expiry by the wall clock. The engine does so by the monotonic one. */
  private lockOf(ballot: Ballot, id: string): Lock<Ballot> {
    return new Lock(this.redlock, [ballot], id, [], Infinity);
  }

  private clientFor(voter: Voter): Client<Ballot> {
    return {
      evalsha: (hash, _keys, [ballot, id, ttl = 0]) => {
        const { acquireScript, extendScript } = this.redlock.scripts;
        if (hash === acquireScript.hash) return voter.acquire(ballot, id, ttl);
        if (hash === extendScript.hash) return voter.extend(ballot, id, ttl);
        if (ballot.linger !== undefined) return voter.release(ballot, id, ballot.linger);
        // redlock is taking back a partial lock, and a server that hangs must not delay the answer.
        voter.withdraw(id);
        return Promise.resolve(1);
      },
    };
  }
}

function noMajority(fault: unknown): Error {
  return new Error(`no majority of the servers answered; ${(fault as Error).message}`);
}
