import { redacted } from '../redis-client/errors.js';
import type { Ballot, Vote } from './ballot.js';
import type { Channel } from './channel.js';
import type { Setup } from './options.js';
import { Requests } from './requests.js';
import { newCopy, Stake } from './stake.js';
import type { Copy } from './stake.js';

export type Sighting = ['held', timeLeft: number, record: string, now: number];

/** A server that is not needed for a majority gets a new lock after one to two times this. */
const STANDBY = 10;

const asFault = (text: string): Error => redacted(new Error(text));

/**
 * One server's say in each decision. It remembers what it gave, so that nothing is left there.
 * It records its votes on the ballots, and makes no promises, since each lock needs several.
 */
export class Voter {
  private readonly requests: Requests;
  /** Deferred votes: those since the timer last rang, and those from the time before. */
  private recent: Copy[] = [];
  private due: Copy[] = [];
  private timer: NodeJS.Timeout | undefined;
  /** Releases that did not get through, to send once the server is back. */
  private readonly debts = new Map<Copy, { lingerUntil: number }>();

  constructor(
    readonly place: number,
    readonly channel: Channel,
    setup: Setup,
  ) {
    this.requests = new Requests(channel, setup);
  }

  acquire(ballot: Ballot): void {
    const { stake, round } = ballot;
    const copy = (stake.copies[this.place] = newCopy(stake));
    if (!round || !this.channel.isSpare) return this.take(ballot, copy);
    copy.deferred = () => this.take(ballot, copy);
    this.recent.push(copy);
    this.timer ??= setTimeout(this.castDue, STANDBY);
    round.ifNeeded(() => cast(copy));
  }

  extend(ballot: Ballot): void {
    cast(ballot.stake.copies[this.place]);
    const copy = ballot.stake.copies[this.place];
    if (!copy) return ballot.record(this.place, 0);
    this.requests.add<Vote>('extend', copy, ballot.millis).then(
      (vote) => this.count(ballot, copy, vote),
      (fault) => ballot.recordFault(this.place, fault),
    );
  }

  release(ballot: Ballot): void {
    const { stake, millis: linger, round } = ballot;
    const copy = stake.copies[this.place];
    if (linger > 0) cast(copy);
    if (copy && !copy.deferred) return this.giveBack(copy, linger, ballot);
    if (copy) this.forget(copy);
    // It keeps quiet if it can, since its "no" would have the round recounted.
    if (this.channel.isSpare) round!.ifNeeded(() => ballot.record(this.place, 0));
    else ballot.record(this.place, 0);
  }

  /** Takes back this server's part of a lock that did not win, and waits for nothing. */
  withdraw(stake: Stake): void {
    const copy = stake.copies[this.place];
    if (copy) this.giveBack(copy, 0);
  }

  async look(operation: 'inspect' | 'evict', key: string): Promise<Sighting | 0> {
    const reply = await this.requests.add<Sighting | 0>(operation, newCopy(new Stake(key)));
    if (typeof reply === 'string') throw asFault(reply);
    return reply;
  }

  payDebts(): void {
    const debts = [...this.debts];
    this.debts.clear();
    for (const [copy, { lingerUntil }] of debts) {
      this.giveBack(copy, Math.max(0, Math.ceil(lingerUntil - performance.now())));
    }
  }

  close(): void {
    clearTimeout(this.timer);
    this.channel.close();
  }

  private take(ballot: Ballot, copy: Copy): void {
    const reject = (fault: unknown): void => {
      if (!copy.sent) this.forget(copy);
      ballot.recordFault(this.place, fault);
    };
    if (this.channel.isWrittenOff) return reject(this.channel.fault);
    this.requests
      .add<Vote>('acquire', copy, ballot.millis, ballot.manner)
      .then((vote) => this.count(ballot, copy, vote), reject);
  }

  private count(ballot: Ballot, copy: Copy, vote: Vote | string): void {
    if (typeof vote === 'string') return ballot.recordFault(this.place, asFault(vote));
    if (vote === 1) copy.run = this.channel.run;
    else this.forget(copy);
    ballot.record(this.place, vote);
  }

  private giveBack(copy: Copy, linger: number, ballot?: Ballot): void {
    const owe = (fault: unknown): void => {
      if (copy.sent) this.debts.set(copy, { lingerUntil: performance.now() + linger });
      ballot?.recordFault(this.place, fault);
    };
    this.requests.add<Vote>('release', copy, linger).then((vote) => {
      this.forget(copy);
      if (typeof vote === 'string') owe(asFault(vote));
      else ballot?.record(this.place, vote);
    }, owe);
  }

  private forget(copy: Copy): void {
    const { copies } = copy.stake;
    copy.deferred = undefined;
    if (copies[this.place] === copy) copies[this.place] = undefined;
  }

  private readonly castDue = (): void => {
    this.due.forEach(cast);
    [this.due, this.recent] = [this.recent, []];
    this.timer = this.due.length > 0 ? setTimeout(this.castDue, STANDBY) : undefined;
  };
}

function cast(copy: Copy | undefined): void {
  const vote = copy?.deferred;
  if (!vote) return;
  copy.deferred = undefined;
  vote();
}
