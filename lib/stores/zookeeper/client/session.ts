import { randomInt } from 'node:crypto';
import type { Clock } from '../../../core/clock.js';
import { startDeadline, withDeadline } from '../../../core/deadline.js';
import { Deferred } from '../../../core/deferred.js';
import { failedWith, tolerate, ZooKeeperError } from './errors.js';
import {
  type Committed,
  type Operation,
  ServerConnection,
  type SessionKey,
} from './server-connection.js';
import { SessionValidity } from './session-validity.js';
import type { ClientSettings, Server } from './settings.js';

export interface SessionOwner {
  /** Whether any claim depends on the session just now. */
  inUse(): boolean;
  /** There is a new connection. The old one's watches are gone. */
  connected(): void;
  /** The server has deleted every ephemeral node. A new session follows. */
  expired(): void;
  changed(path: string, deleted: boolean): void;
}

const HEARTBEATS_PER_TIMEOUT = 12;
/** Counted in heartbeats rather than time, so that a stall of our own is not blamed on the server. */
const MISSED_HEARTBEATS = 3;
const SHORTEST_HANDSHAKE_TIMEOUT = 1000;
const LONGEST_RETRY_PAUSE = 250;
const CLOSE_TIMEOUT = 1000;

/** Keeps a session alive across connections and servers, and starts a new one when it has expired. */
export class Session {
  readonly validity: SessionValidity;
  private connection?: ServerConnection;
  private state: 'connecting' | 'connected' | 'closed' = 'connecting';
  private key?: SessionKey;
  private nextServer: number;
  private failures = 0;
  private lastFailure = 'no answer';
  /** Cancels the one thing that is due: a handshake's deadline, a heartbeat, or the next attempt. */
  private cancelTimer = (): void => undefined;
  /** Calls of `run` that wait for a connection. */
  private readonly waiting = new Set<() => void>();
  private readonly ended = new Deferred<void>();

  constructor(
    readonly settings: ClientSettings,
    private readonly clock: Clock,
    private readonly owner: SessionOwner,
  ) {
    this.validity = new SessionValidity(settings.sessionTimeout);
    this.nextServer = randomInt(settings.servers.length);
    this.connect();
  }

  /** The connection, for a step of `run`. */
  get current(): ServerConnection {
    if (this.state === 'connected' && this.connection) return this.connection;
    throw new ZooKeeperError('CONNECTION_LOSS');
  }

  /**
   * Runs `step` when connected, and again after each lost connection. Gives up `timeout` ms after
   * it first had to wait for one.
   */
  async run<T>(step: () => Promise<T>, timeout: number): Promise<T> {
    let resume = (): void => undefined;
    let cancelDeadline: (() => void) | undefined;
    let isLate = false;
    const expire = () => ((isLate = true), resume());
    try {
      for (;;) {
        while (this.state !== 'connected') {
          if (this.state === 'closed') throw new Error('The connection to ZooKeeper is closed');
          if (isLate) throw new Error(`ZooKeeper cannot be reached: ${this.lastFailure}`);
          if (timeout < Infinity) cancelDeadline ??= startDeadline(timeout, expire, this.clock);
          await new Promise<void>((resolve) => this.waiting.add((resume = resolve)));
          this.waiting.delete(resume);
        }
        try {
          return await step();
        } catch (error) {
          if (!failedWith(error, 'CONNECTION_LOSS')) throw error;
        }
      }
    } finally {
      cancelDeadline?.();
    }
  }

  async commit(operations: readonly Operation[]): Promise<Committed> {
    const sent = this.clock.now();
    try {
      const committed = await this.current.commit(operations);
      this.validity.writeCommitted(sent);
      return committed;
    } catch (error) {
      // These errors come from the leader too, after it has checked the session.
      if (failedWith(error, 'NO_NODE', 'NO_AUTH')) this.validity.writeCommitted(sent);
      throw error;
    }
  }

  /** A write that changes nothing. A server that has lost its quorum still answers reads for a while. */
  async ping(): Promise<void> {
    const path = this.settings.root || '/';
    await this.commit([{ type: 'check', path }]).catch(tolerate('NO_NODE'));
  }

  /** Connects anew. The handshake makes the session valid for a whole timeout at once. */
  revalidate(): void {
    if (this.state === 'connected') this.connection?.end('the session had to be revalidated');
  }

  /** Ends the session, which frees its locks at once if the server can be reached. */
  async close(): Promise<void> {
    const { connection, state } = this;
    this.state = 'closed';
    this.cancelTimer();
    for (const resume of this.waiting) resume();
    if (state === 'connected') {
      connection?.closeSession();
      await withDeadline(this.ended.promise, CLOSE_TIMEOUT, () => undefined, this.clock);
    }
    connection?.end('closed');
  }

  private connect(): void {
    const { servers } = this.settings;
    const server = servers[this.nextServer++ % servers.length] as Server;
    const sent = this.clock.now();
    const connection = new ServerConnection(server, this.settings, this.key, {
      connected: (key, timeout) => {
        this.key = key;
        this.validity.connected(sent, timeout);
        this.onConnected(connection);
      },
      changed: (path, deleted) => this.owner.changed(path, deleted),
      ended: (reason, sessionExpired) => this.onEnded(reason, sessionExpired),
    });
    this.connection = connection;
    const timeout = Math.max(SHORTEST_HANDSHAKE_TIMEOUT, this.validity.timeout / 6);
    this.cancelTimer = startDeadline(timeout, () => connection.end('no answer'), this.clock);
  }

  private onConnected(connection: ServerConnection): void {
    this.state = 'connected';
    this.cancelTimer();
    let missed = 0;
    const beat = (write: boolean) => {
      const sent = this.clock.now();
      const request = write ? this.ping() : connection.read(this.settings.root || '/');
      request.catch(tolerate('NO_AUTH')).then(
        () => {
          missed = this.failures = 0;
          this.validity.heartbeatAnswered(sent, this.clock.now());
        },
        (error: Error) => connection.end(error.message),
      );
    };
    const heartbeats = setInterval(() => {
      if (missed++ < MISSED_HEARTBEATS) beat(this.owner.inUse());
      else connection.end('no answer');
    }, this.validity.timeout / HEARTBEATS_PER_TIMEOUT);
    this.cancelTimer = () => clearInterval(heartbeats);
    // Reads queue behind this write, so they see all that the last connection's requests did.
    beat(true);
    for (const resume of this.waiting) resume();
    this.owner.connected();
  }

  private onEnded(reason: string, sessionExpired: boolean): void {
    this.connection = undefined;
    this.lastFailure = reason;
    this.cancelTimer();
    if (this.state === 'closed') return this.ended.resolve();
    this.state = 'connecting';
    if (sessionExpired) {
      this.key = undefined;
      this.owner.expired();
    }
    const triedAll = ++this.failures > this.settings.servers.length;
    const pause = triedAll && !sessionExpired ? randomInt(50, LONGEST_RETRY_PAUSE) : 0;
    const retry = setTimeout(() => this.connect(), pause);
    this.cancelTimer = () => clearTimeout(retry);
  }
}
