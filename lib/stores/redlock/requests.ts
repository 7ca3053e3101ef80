import { Batcher } from '../kit/batcher.js';
import { defineScript } from '../redis-client/script.js';
import type { Manner } from './ballot.js';
import type { Channel } from './channel.js';
import { lua } from './lua.generated.js';
import type { Setup } from './options.js';
import type { Copy } from './stake.js';

export type Operation = 'acquire' | 'extend' | 'release' | 'inspect' | 'evict';

interface Request {
  readonly operation: Operation;
  readonly copy: Copy;
  readonly millis: number;
  readonly manner: Manner | undefined;
  readonly at: number;
}

const VOTES = defineScript(lua.votes, lua);

/** Carries the requests of one tick to one server in one script call. */
export class Requests {
  private readonly sender: [session: string, owner: string];
  // One at a time keeps requests in order when they are sent again. The servers work side by side.
  private readonly batcher = new Batcher((batch: Request[]) => this.send(batch), {
    inFlight: 1,
    size: 256,
  });

  constructor(
    private readonly channel: Channel,
    { session, pid, host }: Setup,
  ) {
    this.sender = [session, `${pid} ${host}`];
  }

  /** Resolves the script's reply, or the text of the error that this one request met. */
  add<Reply>(operation: Operation, copy: Copy, millis = 0, manner?: Manner) {
    const request = { operation, copy, millis, manner, at: performance.now() };
    return this.batcher.add(request) as Promise<Reply | string>;
  }

  private send(batch: Request[]): Promise<unknown[]> {
    const { channel, sender } = this;
    return channel.send((connection, resent) => {
      const requests = batch.map((request) => this.encode(request, resent));
      const json = JSON.stringify([[...sender, channel.graceEnd], ...requests]);
      const votes = connection.run(VOTES, [channel.server.prefix], [json]);
      return votes as Promise<unknown[]>;
    }, batch.at(-1)!.at);
  }

  private encode({ operation, copy, millis, manner }: Request, resent: boolean): string[] {
    copy.sent = true;
    const outlivedServer = copy.run !== undefined && copy.run !== this.channel.run;
    const how = manner ?? (outlivedServer ? 'reclaim' : resent ? 'again' : '');
    return [operation, copy.stake.key, copy.stake.id, `${millis}`, `${how}`];
  }
}
