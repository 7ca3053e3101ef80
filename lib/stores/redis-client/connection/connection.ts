import { Command } from 'ioredis';
import type { Redis, RedisOptions } from 'ioredis';
import { closedEarly, createClient, fetchCredentials, idleTimeoutFor } from './dial.js';
import { onError, withTlsHint } from './dial.js';
import { isLasting, isScriptMissing, isUnauthorized, redacted } from '../errors.js';
import type { Script } from '../commands/script.js';
import type { ServerSetup } from '../config/setup.js';
import { TICK, TICKS_PER_PROBE } from './ticker.js';
import type { Ticker } from './ticker.js';

/** What a connection's owner does with it. A rejection drops the socket, and a new one is opened. */
export interface ConnectionHooks {
  /** Runs on each new socket, before it counts as ready. */
  handshake(): Promise<void>;
  /** Runs twice a second while the store is in use. It also exposes a socket that died silently. */
  probe(): Promise<void>;
  changed(): void;
}

/** The least time between two calls for credentials on behalf of one open socket. */
const CREDENTIALS_PAUSE = 250;

/** A silence that is longer than a WAIT makes it worth looking for another server. */
const SUSPECT_AFTER = 600;

/** Keeps one socket open, and replaces it promptly when it breaks or falls silent. */
export class Connection {
  readonly client: Redis;
  state: 'opening' | 'ready' | 'down' | 'closed' = 'down';
  /** Why the last socket ended. */
  fault?: unknown;
  /** Changes whenever a socket opens or ends, so that late results of an old one can be ignored. */
  generation = 0;

  private readonly scripts = new Set<Script>();
  private readonly warnings = new Set<string>();
  private probing = false;
  private wasReady = false;
  private bytesRead = 0;
  // Time is counted in ticks, so that a blocked event loop is not taken for a silent server.
  private silentTicks = 0;
  private ticksToReopen = 0;
  /** On the wall clock, as the expiry of credentials is. */
  private reauthenticateAt = Infinity;

  constructor(
    options: RedisOptions,
    private readonly setup: ServerSetup,
    private readonly ticker: Ticker,
    private readonly hooks: ConnectionHooks,
  ) {
    this.client = createClient(options, setup.timeout, true);
    onError(this.client, (error) => this.drop(error));
    this.client.on('end', () => {
      if (this.client.status !== 'end') return;
      const isOpening = this.state === 'opening';
      this.drop(isOpening ? closedEarly(this.client) : new Error('Redis closed the connection'));
      this.reopenIfDue();
    });
    ticker.listeners.add(this.tick);
    void this.open();
  }

  /** What a socket that is not ready waits for. */
  get pendingStep(): string {
    const { status, options } = this.client;
    if (status === 'wait' && this.setup.credentials)
      return 'The "credentials" function has not answered yet';
    return options.tls ? 'Still connecting with TLS' : 'Still connecting';
  }

  /** It has waited a while for the server, though not yet long enough to give the socket up. */
  get isSilent(): boolean {
    return this.state !== 'down' && this.silentTicks * TICK >= SUSPECT_AFTER;
  }

  /**
   * Sends the script's text only when this socket has not sent it yet.
   *
   * @param keys If any is a buffer, the first must be.
   */
  run(script: Script, keys: (string | Buffer)[], args: string[]): Promise<unknown> {
    const known = this.scripts.has(script);
    if (!known) this.scripts.add(script);
    // The constructor sees from this whether the command is binary.
    const sample = typeof keys[0] === 'string' ? [] : [keys[0]!];
    const command = new Command(known ? 'evalsha' : 'eval', sample, { replyEncoding: 'utf8' });
    // It would flatten the real arguments, which is a tenth of the store's whole cost.
    const head: (string | Buffer)[] = [known ? script.sha : script.source, `${keys.length}`];
    command.args = head.concat(keys, args);
    return this.client.sendCommand(command) as Promise<unknown>;
  }

  /** Learns from a command's error. */
  note(error: unknown): void {
    if (isScriptMissing(error)) this.scripts.clear();
  }

  warnOnce(message: string): void {
    if (!this.warnings.has(message)) this.setup.listener.warn(message);
    this.warnings.add(message);
  }

  drop(fault: unknown): void {
    if (this.state === 'down' || this.state === 'closed') return;
    this.ticksToReopen = this.state === 'ready' ? 0 : isLasting(fault) ? TICKS_PER_PROBE : 1;
    this.state = 'down';
    this.fault = this.explain(fault);
    this.generation++;
    this.hangUp();
    this.hooks.changed();
  }

  close(): void {
    this.state = 'closed';
    this.generation++;
    this.ticker.listeners.delete(this.tick);
    this.client.disconnect();
    // Should it still connect, ioredis 5 would subscribe to the sentinels and never let go.
    if (this.client.stream?.connecting) this.client.stream.destroy();
  }

  private async open(): Promise<void> {
    const generation = ++this.generation;
    this.state = 'opening';
    this.silentTicks = 0;
    this.scripts.clear();
    try {
      const credentials = await fetchCredentials(this.setup);
      if (generation !== this.generation) return;
      Object.assign(this.client.options, credentials?.login);
      this.scheduleReauthentication(credentials?.expiresAt);
      await this.client.connect();
      await this.hooks.handshake();
    } catch (error) {
      if (generation === this.generation) this.drop(error);
    }
    if (generation !== this.generation) return;
    this.state = 'ready';
    this.wasReady = true;
    this.fault = undefined;
    this.hooks.changed();
  }

  private explain(fault: unknown): unknown {
    if (!this.wasReady) return withTlsHint(this.client, fault);
    if (!this.setup.credentials || !isUnauthorized(fault)) return fault;
    // Reworded, it does not count as lasting, so calls wait for the function to catch up.
    return new Error(`Redis refused the latest credentials: ${redacted(fault).message}`);
  }

  /** With no live socket, ioredis would add a listener to the dead one on every attempt. */
  private hangUp(): void {
    if (this.client.stream?.destroyed === false) this.client.disconnect();
  }

  private reopenIfDue(): void {
    const isOver = this.client.status === 'end' || this.client.status === 'wait';
    if (this.state === 'down' && isOver && this.ticksToReopen <= 0) void this.open();
  }

  private readonly tick = (isProbeDue: boolean): void => {
    if (this.state === 'down') {
      this.ticksToReopen--;
      // A lookup through Sentinel can still make a socket after it was given up on.
      this.hangUp();
      return this.reopenIfDue();
    }
    this.watchForSilence();
    if (this.state !== 'ready') return;
    if (isProbeDue) void this.probe();
    if (Date.now() >= this.reauthenticateAt) void this.reauthenticate();
  };

  private watchForSilence(): void {
    const { status, stream, commandQueue } = this.client;
    // It waits for credentials, which have a deadline of their own.
    if (status === 'wait' || status === 'end') return;
    const connecting = status === 'connecting';
    const bytesRead = connecting ? 0 : stream.bytesRead;
    const isSilent = bytesRead === this.bytesRead && (connecting || commandQueue.length > 0);
    this.bytesRead = bytesRead;
    this.silentTicks = isSilent ? this.silentTicks + 1 : 0;
    const limit = (connecting ? 4 : 1) * idleTimeoutFor(this.setup.timeout);
    if (this.silentTicks * TICK >= limit) this.drop(new Error(`Redis was silent for ${limit} ms`));
  }

  private async probe(): Promise<void> {
    if (this.probing) return;
    const { generation } = this;
    this.probing = true;
    try {
      await this.hooks.probe();
    } catch (error) {
      if (generation === this.generation) this.drop(error);
    }
    this.probing = false;
  }

  /** Halfway to the expiry, which leaves time for more tries. */
  private scheduleReauthentication(expiresAt = Infinity): void {
    const now = Date.now();
    this.reauthenticateAt = now + Math.max(CREDENTIALS_PAUSE, Math.abs(expiresAt - now) / 2);
  }

  private async reauthenticate(): Promise<void> {
    const { generation, client } = this;
    this.reauthenticateAt = Infinity;
    try {
      const { login, expiresAt } = (await fetchCredentials(this.setup))!;
      if (generation !== this.generation) return;
      const { username, password } = login;
      if (username !== client.options.username || password !== client.options.password) {
        // In RESP2 a subscriber cannot send AUTH.
        if (client.condition?.subscriber) return this.drop(new Error('New credentials'));
        await (username ? client.auth(username, password) : client.auth(password));
        Object.assign(client.options, login);
      }
      this.scheduleReauthentication(expiresAt);
    } catch (error) {
      if (generation !== this.generation) return;
      // The old credentials still hold, so the socket stays.
      this.warnOnce(`Could not renew the Redis credentials: ${redacted(error).message}`);
      this.reauthenticateAt = Date.now() + 4 * CREDENTIALS_PAUSE;
    }
  }
}
