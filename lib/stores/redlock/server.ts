import { systemClock } from '../../core/clock.js';
import { Batcher } from '../kit/batcher.js';
import { Connection } from '../redis-client/connection/connection.js';
import { addressOf } from '../redis-client/connection/dial.js';
import { isLasting, isReply, isScriptMissing, redacted } from '../redis-client/errors.js';
import { SetupError, wasTurnedAway } from '../redis-client/errors.js';
import { handshake } from '../redis-client/connection/handshake.js';
import type { ServerRun } from '../redis-client/connection/handshake.js';
import { LIMITATIONS } from '../redis-client/limitations.js';
import { readInfo } from '../redis-client/commands/server-info.js';
import type { Info } from '../redis-client/commands/server-info.js';
import type { ServerSetup } from '../redis-client/config/setup.js';
import type { RawClient } from '../redis-client/config/target.js';
import type { Ticker } from '../redis-client/connection/ticker.js';
import type { Copy } from './voting/attempt.js';
import { evictionFinding } from './eviction.js';
import { Encoder, ownName, VOTES } from './protocol.js';
import type { Request } from './protocol.js';
import type { AcquireMode } from './voting/tally.js';

/** What a server's connection needs to know of the others, and tells the store. */
export interface ServerGroup {
  readonly servers: readonly ServerConnection[];
  /** It is ready, for the first time or again, or has lost its data. */
  reconnected(): void;
  /** Twice a second while the store is in use. Returns whether this process holds any lock. */
  probed(): boolean;
}

const RETRY_PAUSE = 20;

/** The connection to one server. It carries the requests of one tick in one script call. */
export class ServerConnection {
  readonly address: string;
  /** Changes when the server restarts, is flushed or evicts keys. */
  generation = '';
  /** Why the server gets no new locks, or nothing. */
  refusal = '';
  private readonly connection: Connection;
  // One at a time keeps requests in order when they are sent again. The servers work side by side.
  private readonly batcher = new Batcher((batch: Request[]) => this.sendBatch(batch), {
    inFlight: 1,
    size: 256,
  });
  private run?: ServerRun;
  private readonly encoder: Encoder;
  private hidesPolicy = false;
  private wasDown = false;

  /** @param setup Its `prefix` starts with the client's `keyPrefix`. */
  constructor(
    readonly template: RawClient,
    readonly setup: ServerSetup,
    private readonly ticker: Ticker,
    private readonly group: ServerGroup,
  ) {
    this.address = addressOf(template.options);
    this.encoder = new Encoder(setup.prefix);
    this.connection = new Connection(template.options, setup, ticker, {
      handshake: () => this.handshake(),
      probe: () => this.probe(),
      changed: () => this.changed(),
    });
  }

  get isReady(): boolean {
    return this.connection.state === 'ready';
  }

  /** Whether the servers that are listed before it can decide by themselves. */
  get isSpare(): boolean {
    return this.isMajorityReadyAmong(this.group.servers.indexOf(this));
  }

  /** Whether a request fails at once instead of waiting for a reconnection. */
  get failsFast(): boolean {
    const { state, fault } = this.connection;
    if (state === 'ready') return false;
    return (
      state === 'closed' || (!!fault && isLasting(fault)) || this.isMajorityReadyAmong(Infinity)
    );
  }

  get fault(): Error {
    const cause = redacted(this.connection.fault ?? new Error(this.connection.pendingStep));
    return new Error(`${this.address}: ${cause.message}`);
  }

  /** Resolves the script's reply, or the text of the error that this one request met. */
  request<Reply>(operation: Request['operation'], copy: Copy, millis = 0, mode?: AcquireMode) {
    const request = { operation, copy, millis, mode, deadline: this.ticker.deadline() };
    return this.batcher.add(request) as Promise<Reply | string>;
  }

  /** Sends `command` until the server answers it. It is told whether it may have run before. */
  async send<Reply>(
    command: (client: RawClient, resent: boolean) => Promise<Reply>,
    deadline = this.ticker.deadline(),
  ): Promise<Reply> {
    const { connection, ticker } = this;
    ticker.markBusy();
    for (let resent = false; ; await systemClock.sleep(RETRY_PAUSE)) {
      if (this.isReady) {
        try {
          return await command(connection.client, resent);
        } catch (error) {
          connection.note(error);
          if (!isReply(error)) resent = true;
          else if (!wasTurnedAway(error) || ticker.now() > deadline) throw redacted(error);
        }
      }
      if (this.failsFast || ticker.now() > deadline) throw this.fault;
    }
  }

  close(): void {
    this.connection.close();
  }

  private isMajorityReadyAmong(count: number): boolean {
    const { servers } = this.group;
    const ready = servers.reduce((sum, one, index) => sum + +(index < count && one.isReady), 0);
    return 2 * ready > servers.length;
  }

  private sendBatch(batch: Request[]): Promise<unknown[]> {
    return this.send((_, resent) => {
      // The remedy takes effect at once.
      if (!this.refusal || !batch.some(isAcquire)) return this.vote(batch, resent);
      return this.readPolicy().then(() => this.vote(batch, resent));
    }, batch.at(-1)!.deadline);
  }

  private async vote(batch: Request[], resent: boolean): Promise<unknown[]> {
    const { session, pid, host, restartGrace } = this.setup;
    const { run, refusal, hidesPolicy, encoder } = this;
    const header = [session, `${pid} ${host}`, run!.id, restartGrace, refusal, hidesPolicy];
    const { keys, args } = encoder.encode(header, batch, resent);
    for (const { copy } of batch) copy.sent = true;
    const votes = (await this.connection.run(VOTES, keys, args)) as unknown[];
    const starving = votes.pop();
    if (starving !== -1) encoder.anyStarving = starving === 1;
    const previous = this.generation;
    this.generation = votes.pop() as string;
    if (previous !== this.generation && this.isReady) this.group.reconnected();
    return votes;
  }

  private async handshake(): Promise<void> {
    const { prefix, scriptCommands } = this.setup;
    const key = ownName(prefix, 'run-id');
    const run = await handshake(this.connection.client, () => key, scriptCommands);
    const { id, info } = run;
    if (info?.cluster_enabled === '1') throw new SetupError('This Redis is part of a cluster');
    if (this.group.servers.some((other) => other !== this && other.run?.id === id)) {
      throw new SetupError('This Redis is listed under two names');
    }
    this.run = run;
    this.notePolicy(info);
    if (!info?.run_id) this.connection.warnOnce(`${this.address}: ${LIMITATIONS.noRunId.message}`);
    // The first script to find the server empty starts its grace.
    await this.vote([], false);
  }

  private async probe(): Promise<void> {
    // Only a script sees a flush or an eviction, and holders must hear of it within the grace.
    const poll = this.group.probed() && this.vote([], false);
    await Promise.all([poll, this.readPolicy(), this.run!.verify()]).catch((error: unknown) => {
      if (!isScriptMissing(error)) throw error;
      this.connection.note(error);
    });
  }

  private async readPolicy(): Promise<void> {
    this.notePolicy(await readInfo(this.connection.client, 'memory'));
  }

  private notePolicy(info: Info | undefined): void {
    const { severity, message, remedy } = evictionFinding(info);
    const text = `${this.address}: ${message}. ${remedy}`;
    if (severity !== 'ok') this.connection.warnOnce(text);
    this.refusal = severity === 'error' ? text : '';
    this.hidesPolicy = severity === 'warning';
  }

  /** A majority hides a server's outage from callers, so the log has to tell of it. */
  private changed(): void {
    const isDown = this.connection.state === 'down';
    if (isDown && !this.wasDown) this.setup.listener.warn(`lost the server ${this.fault.message}`);
    this.wasDown = isDown;
    if (this.isReady) this.group.reconnected();
  }
}

const isAcquire = ({ operation }: Request): boolean => operation === 'acquire';
