import { redacted } from '../redis/faults.js';
import type { Ballot, Count, Vote } from './ballot.js';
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
 * Its votes never reject, and make few promises, since each lock needs several of them.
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

  acquire(ballot: Ballot, ttl: number): Promise<Count> {
    const copy = (ballot.stake.copies[this.place] = newCopy(ballot.stake));
    if (ballot.manner === 'copy' || !this.channel.isSpare) return this.take(ballot, copy, ttl);
    return new Promise((resolve) => {
      copy.deferred = () => resolve(this.take(ballot, copy, ttl));
      this.recent.push(copy);
      this.timer ??= setTimeout(this.castDue, STANDBY);
      ballot.ifNeeded(() => cast(copy));
    });
  }

  extend(ballot: Ballot, ttl: number): Promise<Count> {
    cast(ballot.stake.copies[this.place]);
    const copy = ballot.stake.copies[this.place];
    if (!copy) return Promise.resolve(ballot.record(0));
    return this.requests.add<Vote>('extend', copy, ttl).then(
      (vote) => this.count(ballot, copy, vote),
      (fault) => ballot.recordFault(fault),
    );
  }

  release(ballot: Ballot, linger: number): Promise<Count> {
    const copy = ballot.stake.copies[this.place];
    if (linger > 0) cast(copy);
    if (copy && !copy.deferred) return this.giveBack(copy, linger, ballot);
    if (copy) this.forget(copy);
    if (!this.channel.isSpare) return Promise.resolve(ballot.record(0));
    // It keeps quiet if it can, since for each "no" redlock makes an error with a stack trace.
    return new Promise((resolve) => ballot.ifNeeded(() => resolve(ballot.record(0))));
  }

  /** Takes back this server's part of a lock that did not win, and waits for nothing. */
  withdraw(stake: Stake): void {
    const copy = stake.copies[this.place];
    if (copy) void this.giveBack(copy, 0);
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
      void this.giveBack(copy, Math.max(0, Math.ceil(lingerUntil - performance.now())));
    }
  }

  close(): void {
    clearTimeout(this.timer);
    this.channel.close();
  }

  private take(ballot: Ballot, copy: Copy, ttl: number): Promise<Count> {
    const fail = (fault: unknown): Count => {
      if (!copy.sent) this.forget(copy);
      return ballot.recordFault(fault);
    };
    if (this.channel.isWrittenOff) return Promise.resolve(fail(this.channel.fault));
    const reply = this.requests.add<Vote>('acquire', copy, ttl, ballot.manner);
    return reply.then((vote) => this.count(ballot, copy, vote), fail);
  }

  private count(ballot: Ballot, copy: Copy, vote: Vote | string): Count {
    if (typeof vote === 'string') return ballot.recordFault(asFault(vote));
    if (vote === 1) copy.run = this.channel.run;
    else this.forget(copy);
    return ballot.record(vote);
  }

  private giveBack(copy: Copy, linger: number, ballot?: Ballot): Promise<Count> {
    const owe = (fault: unknown): Count => {
      if (copy.sent) this.debts.set(copy, { lingerUntil: performance.now() + linger });
      return ballot?.recordFault(fault) ?? 0;
    };
    return this.requests.add<Vote>('release', copy, linger).then((vote) => {
      this.forget(copy);
      return typeof vote === 'string' ? owe(asFault(vote)) : (ballot?.record(vote) ?? 0);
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
