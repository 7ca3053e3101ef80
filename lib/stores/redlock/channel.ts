import {
  isDenied,
  isLasting,
  isReply,
  redacted,
  SetupError,
  wasTurnedAway,
} from '../redis-client/errors.js';
import { Connection, idleTimeoutFor } from '../redis-client/connection.js';
import { leastUptime, parseInfo } from '../redis-client/server-info.js';
import { lua } from './lua.generated.js';
import type { Server, Setup } from './options.js';

/** What a channel needs to know of the others, and tells them. */
export interface Peers {
  /** Whether a majority is connected, so that no request has to wait for the rest. */
  haveMajority(): boolean;
  /** Whether a majority is connected among the servers that are listed before this one. */
  precede(channel: Channel): boolean;
  /** Whether another channel leads to this run of a server. */
  reach(run: string, asker: Channel): boolean;
  /** The channel is ready, for the first time or again. */
  connected(channel: Channel): void;
  /** Twice a second, while the channel is ready. */
  tick(channel: Channel): void;
}

const RETRY_PAUSE = 20;

/** The connection to one server, and what is known of the server's last start. */
export class Channel {
  /** Changes when the server restarts. */
  run: string | undefined;
  private readonly connection: Connection;
  private grace = { end: 0, overAt: 0 };
  private warned = false;

  constructor(
    readonly server: Server,
    private readonly setup: Setup,
    private readonly peers: Peers,
  ) {
    this.connection = new Connection(server.template, idleTimeoutFor(setup.timeout), {
      handshake: () => this.handshake(),
      probe: async () => {
        peers.tick(this);
        await this.connection.client.time();
      },
      changed: () => {
        this.report();
        if (this.isReady) peers.connected(this);
      },
    });
  }

  get isReady(): boolean {
    return this.connection.state === 'ready';
  }

  /** Whether the servers before it can decide by themselves. */
  get isSpare(): boolean {
    return this.peers.precede(this);
  }

  /** Whether a request would fail at once. */
  get isWrittenOff(): boolean {
    const { state, fault } = this.connection;
    if (state === 'ready') return false;
    return state === 'closed' || (!!fault && isLasting(fault)) || this.peers.haveMajority();
  }

  get fault(): Error {
    const cause = redacted(this.connection.fault ?? new Error('not connected'));
    return new Error(`${this.server.address}: ${cause.message}`);
  }

  /** The end of the grace on the server's clock, or 0 once it is surely over. */
  get graceEnd(): number {
    return performance.now() < this.grace.overAt ? this.grace.end : 0;
  }

  /** Sends `command` until the server answers it. It is told whether it may have run before. */
  async send<Reply>(
    command: (connection: Connection, resent: boolean) => Promise<Reply>,
    since = performance.now(),
  ): Promise<Reply> {
    // A little early, so that the caller hears the cause rather than the engine's timeout.
    const deadline = since + 0.9 * this.setup.timeout;
    for (let resent = false; ; await new Promise((resolve) => setTimeout(resolve, RETRY_PAUSE))) {
      if (this.isReady) {
        try {
          return await command(this.connection, resent);
        } catch (error) {
          this.connection.note(error);
          if (!isReply(error)) resent = true;
          else if (!wasTurnedAway(error) || performance.now() > deadline) throw redacted(error);
        }
      }
      if (this.isWrittenOff || performance.now() > deadline) throw this.fault;
    }
  }

  close(): void {
    this.connection.close();
  }

  private async handshake(): Promise<void> {
    const { client } = this.connection;
    const info = parseInfo(
      await client.info().catch((error: unknown) => {
        if (!isDenied(error)) throw error;
        throw new SetupError('The Redis user may not run INFO, which reveals restarts');
      }),
    );
    const run = info.run_id ?? this.server.address;
    if (info.loading === '1') throw new Error('Redis is loading its data');
    if (info.role === 'slave') throw new SetupError('This Redis is a read-only replica');
    if (info.cluster_enabled === '1') throw new SetupError('This Redis is part of a cluster');
    if (this.peers.reach(run, this)) throw new SetupError('This Redis is listed under two names');
    this.run = run;

    const { restartGrace } = this.setup;
    const reply = client.eval(
      lua.grace,
      1,
      this.server.prefix,
      run,
      leastUptime(info),
      restartGrace,
    );
    const [end, left] = (await reply) as [number, number];
    // Bounded, in case the server's clock has been set back.
    this.grace = { end, overAt: performance.now() + Math.min(left + 1, restartGrace) };
  }

  /** A majority hides a server's outage from callers, so the log has to tell of it. */
  private report(): void {
    const isDown = this.connection.state === 'down';
    if (isDown && !this.warned) this.setup.listener.warn(`lost the server ${this.fault.message}`);
    this.warned = isDown;
  }
}
