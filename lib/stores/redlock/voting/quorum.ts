import * as redlock from 'redlock';
import type { Client } from 'redlock';
import { LockUsageError } from '../../../core/errors.js';
import type { Tally } from './tally.js';
import { Round } from './round.js';
import type { Operation } from './round.js';
import type { Voter } from './voter.js';

// The peer range admits version 4, or an app that has it could not install us for another store.
if (!redlock.ExecutionError) {
  throw new LockUsageError('redlockStore needs version 5: npm install redlock@5.0.0-beta.2');
}

/** In this order, a lock is not extended after its release, nor found taken before it. */
const OPERATIONS = ['extend', 'release', 'acquire'] as const;

/** A round ends with its slowest request, so a burst is split. */
const ROUND_SIZE = 256;

/** Each request has its own lease length, and the engine judges expiry, on the monotonic clock. */
const ANY_TIME = 1;

/** Puts requests to the vote with `redlock`, whose clients are our voters. */
export class Quorum {
  readonly majority: number;
  private readonly redlock: redlock.default<Round>;
  private readonly pending: Record<Operation, Tally[]> = { extend: [], release: [], acquire: [] };
  private isScheduled = false;

  constructor(readonly voters: readonly Voter[]) {
    this.majority = (voters.length + 1) / 2;
    const clients = voters.map((voter) => this.clientFor(voter));
    this.redlock = new redlock.default(clients, { retryCount: 0 });
  }

  /** Resolves the tally's outcome, or rejects if too few servers answer to tell. */
  decide(operation: Operation, tally: Tally): Promise<boolean> {
    this.pending[operation].push(tally);
    if (!this.isScheduled) process.nextTick(this.openRounds);
    this.isScheduled = true;
    return tally.outcome.promise;
  }

  /** The answers of all servers that give one, if they are a majority. */
  async askAll<Answer>(ask: (voter: Voter) => Promise<Answer>): Promise<Answer[]> {
    const outcomes = await Promise.allSettled(this.voters.map(ask));
    const answers = outcomes.flatMap((one) => (one.status === 'fulfilled' ? [one.value] : []));
    if (answers.length >= this.majority) return answers;
    throw noMajority(outcomes.find((one) => one.status === 'rejected')?.reason);
  }

  /** Resolves as soon as a majority has answered, so that a silent server delays nothing. */
  ping(): Promise<void> {
    return new Promise((resolve, reject) => {
      let missing = this.majority;
      const count = () => --missing === 0 && resolve();
      this.askAll(({ server }) => server.send((client) => client.time()).then(count)).catch(reject);
    });
  }

  private readonly openRounds = (): void => {
    this.isScheduled = false;
    for (const operation of OPERATIONS) {
      while (this.pending[operation].length > 0) {
        const tallies = this.pending[operation].splice(0, ROUND_SIZE);
        this.vote(new Round(operation, tallies)).then(
          () => tallies.forEach(({ outcome }) => outcome.resolve(true)),
          () => tallies.forEach((tally) => this.recount(operation, tally)),
        );
      }
    }
  };

  private vote(round: Round): Promise<unknown> {
    if (round.operation === 'acquire') return this.redlock.acquire([round], ANY_TIME);
    const lock = new redlock.Lock(this.redlock, [round], '', [], Infinity);
    if (round.operation === 'extend') return this.redlock.extend(lock, ANY_TIME);
    return this.redlock.release(lock);
  }

  /** Settles one request of a round that was lost, as soon as its own votes tell enough. */
  private recount(operation: Operation, tally: Tally): void {
    const { majority, voters } = this;
    const { attempt, outcome } = tally;
    let hasPartialLock = operation === 'acquire';
    tally.onVote = () => {
      if (hasPartialLock && tally.against >= majority) {
        hasPartialLock = false;
        for (const voter of voters) voter.withdraw(attempt);
      }
      const verdict = verdictOn(operation, tally, majority);
      if (verdict === undefined && tally.approvals + tally.against < voters.length) return;
      tally.onVote = undefined;
      if (verdict === undefined) outcome.reject(noMajority(tally.firstFault));
      else outcome.resolve(verdict);
    };
    tally.onVote();
  }

  private clientFor(voter: Voter): Client<Round> {
    return {
      evalsha: (hash, _keys, [round]) => {
        if (round.operation !== 'acquire') return round.sendTo(voter);
        // redlock would take back the whole of a lost round, but the recount spares its winners.
        if (hash !== this.redlock.scripts.acquireScript.hash) return Promise.resolve(1);
        return round.sendTo(voter);
      },
    };
  }
}

function verdictOn(operation: Operation, tally: Tally, majority: number): boolean | undefined {
  if (tally.approvals >= majority) return true;
  if (tally.denials >= majority) return false;
  if (operation === 'extend' || tally.against < majority || tally.answers < majority)
    return undefined;
  // A release needs a majority to deny that the lock was held.
  return operation === 'release';
}

function noMajority(fault: unknown): Error {
  return new Error(`no majority of the servers answered; ${(fault as Error).message}`);
}
