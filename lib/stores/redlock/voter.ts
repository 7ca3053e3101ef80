import { redacted } from '../redis/faults.js';
import type { Ballot, Count, Vote } from './ballot.js';
import { Channel } from './channel.js';
import type { Peers } from './channel.js';
import type { Server, Setup } from './options.js';
import { Requests } from './requests.js';
import type { Copy } from './requests.js';

export type Sighting = ['held', timeLeft: number, record: string, now: number];

/** A server that is not needed for a majority gets a new lock after one to two times this. */
const STANDBY = 10;

const newCopy = (key: string, id: string): Copy => ({ key, id, sent: false, run: undefined });
const asFault = (text: string): Error => redacted(new Error(text));

/**
 * One server's say in each decision. It remembers what it gave, so that nothing is left there.
 * Its votes never reject, and make few promises, since each lock needs several of them.
 */
export class Voter {
  readonly channel: Channel;
  private readonly requests: Requests;
  private readonly copies = new Map<string, Copy>();
  /** Votes on new locks that have not been needed so far. Most locks end before they are cast. */
  private readonly deferred = new Map<string, { vote: () => void; isDue: boolean }>();
  private timer: NodeJS.Timeout | undefined;
  /** Releases that did not get through, to send once the server is back. */
  private readonly debts = new Map<Copy, { lingerUntil: number }>();

  constructor(
    server: Server,
    setup: Setup,
    private readonly peers: Peers,
    tick: (voter: Voter) => void,
  ) {
    this.channel = new Channel(server, setup, peers, () => {
      this.payDebts();
      tick(this);
    });
    this.requests = new Requests(this.channel, setup);
  }

  mayHave(id: string): boolean {
    return this.copies.has(id) || this.deferred.has(id);
  }

  acquire(ballot: Ballot, id: string, ttl: number): Promise<Count> {
    if (!this.peers.precede(this.channel)) return this.take(ballot, id, ttl);
    return new Promise((resolve) => {
      this.deferred.set(id, { vote: () => resolve(this.take(ballot, id, ttl)), isDue: false });
      this.timer ??= setTimeout(this.castDeferred, STANDBY);
      ballot.ifNeeded(() => this.cast(id));
    });
  }

  take(ballot: Ballot, id: string, ttl: number): Promise<Count> {
    if (this.channel.isWrittenOff) return Promise.resolve(ballot.recordFault(this.channel.fault));
    const copy = newCopy(ballot.key, id);
    this.copies.set(id, copy);
    return this.requests.add<Vote>('acquire', copy, ttl, ballot.manner).then(
      (vote) => {
        // It had to be sent again, and so came after its own release.
        if (vote === 1 && this.copies.get(id) !== copy) void this.giveBack(copy, 0);
        return this.count(ballot, copy, vote);
      },
      (fault) => {
        if (!copy.sent) this.copies.delete(id);
        return ballot.recordFault(fault);
      },
    );
  }

  extend(ballot: Ballot, id: string, ttl: number): Promise<Count> {
    this.cast(id);
    const copy = this.copies.get(id);
    if (!copy) return Promise.resolve(ballot.record(0));
    return this.requests.add<Vote>('extend', copy, ttl).then(
      (vote) => this.count(ballot, copy, vote),
      (fault) => ballot.recordFault(fault),
    );
  }

  release(ballot: Ballot, id: string, linger: number): Promise<Count> {
    if (linger > 0) this.cast(id);
    else this.deferred.delete(id);
    const copy = this.copies.get(id);
    if (copy) return this.giveBack(copy, linger, ballot);
    if (!this.peers.precede(this.channel)) return Promise.resolve(ballot.record(0));
    // It keeps quiet if it can, since for each "no" redlock makes an error with a stack trace.
    return new Promise((resolve) => ballot.ifNeeded(() => resolve(ballot.record(0))));
  }

  /** Takes back this server's part of a lock that did not win, and waits for nothing. */
  withdraw(id: string): void {
    const copy = this.copies.get(id);
    if (copy) void this.giveBack(copy, 0);
  }

  async look(operation: 'inspect' | 'evict', key: string): Promise<Sighting | 0> {
    const reply = await this.requests.add<Sighting | 0>(operation, newCopy(key, ''));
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

  private count(ballot: Ballot, copy: Copy, vote: Vote | string): Count {
    if (typeof vote === 'string') return ballot.recordFault(asFault(vote));
    if (vote === 1) copy.run = this.channel.run;
    else this.copies.delete(copy.id);
    return ballot.record(vote);
  }

  private giveBack(copy: Copy, linger: number, ballot?: Ballot): Promise<Count> {
    const owe = (fault: unknown): Count => {
      if (copy.sent) this.debts.set(copy, { lingerUntil: performance.now() + linger });
      return ballot?.recordFault(fault) ?? 0;
    };
    return this.requests.add<Vote>('release', copy, linger).then((vote) => {
      this.copies.delete(copy.id);
      return typeof vote === 'string' ? owe(asFault(vote)) : (ballot?.record(vote) ?? 0);
    }, owe);
  }

  private cast(id: string): void {
    const deferred = this.deferred.get(id);
    this.deferred.delete(id);
    deferred?.vote();
  }

  private readonly castDeferred = (): void => {
    for (const [id, deferred] of this.deferred) {
      if (deferred.isDue) this.cast(id);
      deferred.isDue = true;
    }
    this.timer = this.deferred.size > 0 ? setTimeout(this.castDeferred, STANDBY) : undefined;
  };
}
