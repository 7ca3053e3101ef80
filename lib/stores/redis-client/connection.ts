import { Command, Redis } from 'ioredis';
import { isLasting, isScriptMissing } from './errors.js';
import type { Script } from './script.js';

/** What a connection's owner does with it. A rejection drops the connection, and a new one is opened. */
export interface ConnectionHooks {
  /** Runs on each new connection, before it counts as ready. */
  handshake(): Promise<void>;
  /** Runs twice a second. Its traffic also exposes a connection that died in silence. */
  probe(): Promise<void>;
  changed(): void;
}

const TICK = 100;
const TICKS_PER_PROBE = 5;

/** How many ms of silence end a connection. Half the timeout leaves time to send again. */
export const idleTimeoutFor = (timeout: number): number => Math.max(500, timeout / 2);

/** ioredis must neither queue, resend nor reconnect: we have to know which socket a command took. */
export const bareSettings = (idleTimeout: number) =>
  ({
    lazyConnect: true,
    enableOfflineQueue: false,
    enableReadyCheck: false,
    enableAutoPipelining: false,
    autoResendUnfulfilledCommands: false,
    autoResubscribe: false,
    retryStrategy: () => null,
    reconnectOnError: null,
    commandTimeout: undefined,
    socketTimeout: undefined,
    connectTimeout: 2 * idleTimeout,
    disconnectTimeout: 0,
    noDelay: true,
    keyPrefix: '',
    stringNumbers: false,
    showFriendlyErrorStack: false,
    disableClientInfo: true,
    readOnly: false,
    role: 'master',
    failoverDetector: true,
    sentinelRetryStrategy: () => null,
    sentinelReconnectStrategy: () => 1000,
    sentinelCommandTimeout: idleTimeout / 2,
    // Only ioredis 6 knows these.
    protocol: 2,
    replyMapping: 'legacy',
    maintNotifications: 'disabled',
  }) as const;

const ignore = () => undefined;

/** ioredis hears only a socket's first error. A TLS socket can have two, which would end the process. */
export function onError(client: Redis, listener: (error: Error) => void = ignore): void {
  client.on('error', (error) => {
    client.stream?.off('error', ignore).on('error', ignore);
    listener(error);
  });
}

/** Keeps one connection open, and replaces it promptly when it breaks or falls silent. */
export class Connection {
  readonly client: Redis;
  state: 'opening' | 'ready' | 'down' | 'closed' = 'down';
  /** Why the last connection ended. */
  fault?: unknown;

  private readonly scripts = new Set<Script>();
  private readonly timer = setInterval(() => this.tick(), TICK);
  /** Tells the outcome of an old connection's work from that of the current one. */
  private life = 0;
  private probing = false;
  private bytesRead = 0;
  // Time is counted in ticks, so that a blocked event loop is not taken for a silent server.
  private ticks = 0;
  private silentTicks = 0;
  private reopenAt = 0;

  constructor(
    template: Redis,
    private readonly idleTimeout: number,
    private readonly hooks: ConnectionHooks,
  ) {
    this.client = new Redis({ ...template.options, ...bareSettings(idleTimeout) });
    onError(this.client, (error) => this.drop(error));
    this.client.on('end', () => {
      if (this.client.status !== 'end') return;
      this.drop(new Error('Redis closed the connection'));
      this.reopenIfDue();
    });
    void this.open();
  }

  /** Sends the script's text only when this connection has not sent it yet. */
  run(script: Script, keys: string[], args: string[]): Promise<unknown> {
    const known = this.scripts.has(script);
    if (!known) this.scripts.add(script);
    const command = new Command(known ? 'evalsha' : 'eval', [], { replyEncoding: 'utf8' });
    // Given to the constructor, they would be flattened, at a tenth of the store's whole cost.
    command.args = [known ? script.sha : script.source, `${keys.length}`].concat(keys, args);
    return this.client.sendCommand(command) as Promise<unknown>;
  }

  /** Learns from a command's error. */
  note(error: unknown): void {
    if (isScriptMissing(error)) this.scripts.clear();
  }

  drop(fault: unknown): void {
    if (this.state === 'down' || this.state === 'closed') return;
    const pause = isLasting(fault) ? TICKS_PER_PROBE : 1;
    this.reopenAt = this.ticks + (this.state === 'ready' ? 0 : pause);
    this.state = 'down';
    this.fault = fault;
    this.life++;
    this.hangUp();
    this.hooks.changed();
  }

  close(): void {
    this.state = 'closed';
    this.life++;
    clearInterval(this.timer);
    this.client.disconnect();
    // Should it still connect, ioredis 5 would subscribe to the sentinels and never let go.
    if (this.client.stream?.connecting) this.client.stream.destroy();
  }

  private async open(): Promise<void> {
    const life = ++this.life;
    this.state = 'opening';
    this.silentTicks = 0;
    this.scripts.clear();
    try {
      await this.client.connect();
      await this.hooks.handshake();
    } catch (error) {
      if (life === this.life) this.drop(error);
    }
    if (life !== this.life) return;
    this.state = 'ready';
    this.fault = undefined;
    this.hooks.changed();
  }

  /** With no live socket, ioredis would add a listener to the dead one on every attempt. */
  private hangUp(): void {
    if (this.client.stream?.destroyed === false) this.client.disconnect();
  }

  private reopenIfDue(): void {
    const isOver = this.state === 'down' && this.client.status === 'end';
    if (isOver && this.ticks >= this.reopenAt) void this.open();
  }

  private tick(): void {
    this.ticks++;
    if (this.state === 'down') {
      // A lookup through Sentinel can still make a socket after it was given up on.
      this.hangUp();
      return this.reopenIfDue();
    }
    this.watchForSilence();
    if (this.state === 'ready' && this.ticks % TICKS_PER_PROBE === 0) void this.probe();
  }

  private watchForSilence(): void {
    const { status, stream, commandQueue } = this.client;
    const connecting = status === 'connecting';
    const bytesRead = connecting ? 0 : stream.bytesRead;
    const isSilent = bytesRead === this.bytesRead && (connecting || commandQueue.length > 0);
    this.bytesRead = bytesRead;
    this.silentTicks = isSilent ? this.silentTicks + 1 : 0;
    const limit = connecting ? 4 * this.idleTimeout : this.idleTimeout;
    if (this.silentTicks * TICK >= limit) this.drop(new Error(`Redis was silent for ${limit} ms`));
  }

  private async probe(): Promise<void> {
    if (this.probing) return;
    const { life } = this;
    this.probing = true;
    try {
      await this.hooks.probe();
    } catch (error) {
      if (life === this.life) this.drop(error);
    }
    this.probing = false;
  }
}
