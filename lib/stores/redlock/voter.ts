import { createHash } from 'node:crypto';
import { Batcher } from '../batcher.js';
import { redacted } from '../redis/faults.js';
import { Channel } from './channel.js';
import type { Peers } from './channel.js';
import { lua } from './lua.generated.js';
import type { Server, Setup } from './options.js';

/**
 * `try` asks once. `wait` stands back for a starving waiter, and `starve` is one. `copy` adds a
 * server to those that hold a lock already.
 */
export type Manner = 'try' | 'wait' | 'starve' | 'copy';

export type Refusal = [
  reason: 'taken' | 'later' | 'yield' | 'foreign',
  retryIn?: number,
  rival?: string,
];
export type Sighting = ['held', timeLeft: number, record: string, now: number];
export type Vote = 0 | 1 | Refusal;

interface Request {
  readonly operation: 'acquire' | 'extend' | 'release' | 'inspect' | 'evict';
  readonly key: string;
  readonly id: string;
  readonly millis: number;
  readonly manner: Manner | undefined;
  readonly at: number;
}

/** A lock that the server may have. */
interface Copy {
  /** The run of the server that last voted for it. */
  run?: string;
  sent?: boolean;
}

const VOTES = { source: lua.votes, sha: createHash('sha1').update(lua.votes).digest('hex') };

/** One server's say in each decision. It remembers what it gave, so that nothing is left there. */
export class Voter {
  readonly channel: Channel;
  private readonly batcher = new Batcher((batch: Request[]) => this.send(batch), {
    inFlight: 4,
    size: 128,
  });
  private readonly copies = new Map<string, Copy>();
  /** Releases that did not get through, to send once the server is back. */
  private readonly debts = new Map<string, () => Promise<Vote>>();
  private readonly owner: string;

  constructor(server: Server, setup: Setup, peers: Peers, tick: (voter: Voter) => void) {
    this.owner = `${setup.pid} ${setup.host}`;
    this.channel = new Channel(server, setup, peers, () => {
      this.payDebts();
      tick(this);
    });
  }

  mayHave(id: string): boolean {
    return this.copies.has(id);
  }

  async acquire(key: string, id: string, ttl: number, manner: Manner): Promise<Vote> {
    if (this.channel.isWrittenOff) throw this.channel.fault;
    const copy: Copy = {};
    this.copies.set(id, copy);
    const vote = await this.ask<Vote>('acquire', key, id, ttl, manner).catch((fault: unknown) => {
      if (!copy.sent) this.copies.delete(id);
      throw fault;
    });
    if (vote !== 1) this.copies.delete(id);
    else if (this.copies.has(id)) copy.run = this.channel.run;
    // It had to be sent again, and so came after its own release.
    else await this.ask('release', key, id, 0);
    return vote;
  }

  async extend(key: string, id: string, ttl: number): Promise<Vote> {
    const copy = this.copies.get(id);
    if (!copy) return 0;
    const vote = await this.ask<Vote>('extend', key, id, ttl);
    if (vote === 1) copy.run = this.channel.run;
    else this.copies.delete(id);
    return vote;
  }

  async release(key: string, id: string, linger: number): Promise<Vote> {
    if (!this.copies.has(id)) return 0;
    try {
      const vote = await this.ask<Vote>('release', key, id, linger);
      this.copies.delete(id);
      return vote;
    } catch (fault) {
      const until = performance.now() + linger;
      const timeLeft = () => Math.max(0, Math.ceil(until - performance.now()));
      if (this.copies.has(id)) this.debts.set(id, () => this.release(key, id, timeLeft()));
      throw fault;
    }
  }

  look(operation: 'inspect' | 'evict', key: string): Promise<Sighting | 0> {
    return this.ask(operation, key, '', 0);
  }

  payDebts(): void {
    const debts = [...this.debts.values()];
    this.debts.clear();
    // One that fails again is a debt again.
    void Promise.allSettled(debts.map((pay) => pay()));
  }

  private async ask<Reply>(
    operation: Request['operation'],
    key: string,
    id: string,
    millis: number,
    manner?: Manner,
  ): Promise<Reply> {
    const reply = await this.batcher.add({
      operation,
      key,
      id,
      millis,
      manner,
      at: performance.now(),
    });
    if (typeof reply === 'string') throw redacted(new Error(reply));
    return reply as Reply;
  }

  private send(batch: Request[]): Promise<unknown[]> {
    const { channel, owner } = this;
    return channel.send(async (link, resent) => {
      const requests = JSON.stringify(batch.map((request) => this.encode(request)));
      const reply = link.run(VOTES, channel.server.prefix, owner, channel.graceEnd, requests);
      const votes = (await reply) as unknown[];
      if (!resent) return votes;
      // A release that finds nothing may have done its work the first time.
      return votes.map((vote, index) =>
        vote === 0 && batch[index]!.operation === 'release' ? 1 : vote,
      );
    }, batch.at(-1)!.at);
  }

  private encode({ operation, key, id, millis, manner }: Request): string[] {
    const copy = this.copies.get(id);
    if (copy) copy.sent = true;
    const outlivedServer = copy?.run !== undefined && copy.run !== this.channel.run;
    return [operation, key, id, String(millis), manner ?? (outlivedServer ? 'reclaim' : '')];
  }
}
