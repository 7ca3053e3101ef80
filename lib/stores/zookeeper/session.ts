import { randomInt } from 'node:crypto';
import { failedWith, tolerate, ZooKeeperError } from './errors.js';
import { type Committed, Link, type Operation, type SessionKey } from './link.js';
import type { Server, Settings } from './options.js';
import { SessionClock } from './session-clock.js';

export interface SessionOwner {
  /** Whether any claim depends on the session just now. */
  inUse(): boolean;
  /** There is a new link. The old one's watches are gone. */
  resumed(): void;
  /** The server has deleted every ephemeral node. A new session follows. */
  expired(): void;
  changed(path: string, deleted: boolean): void;
}

const HEARTBEATS_PER_TIMEOUT = 12;
/** Counted in heartbeats rather than time, so that a stall of our own is not blamed on the server. */
const MISSED_HEARTBEATS = 3;
const SHORTEST_HANDSHAKE_LIMIT = 1000;
const LONGEST_RETRY_PAUSE = 250;
const GOODBYE_LIMIT = 1000;

/** Keeps a session alive across links and servers, and starts a new one when it has expired. */
export class Session {
  readonly clock: SessionClock;
  private link?: Link;
  private connected = false;
  private closed = false;
  private key?: SessionKey;
  private nextServer: number;
  private failures = 0;
  private lastFailure = 'no answer';
  /** The one thing that is due: a handshake's deadline, a heartbeat, or the next attempt. */
  private timer?: NodeJS.Timeout;
  private readonly waiting = new Set<() => void>();
  private onEnded?: () => void;

  constructor(
    private readonly settings: Settings,
    private readonly owner: SessionOwner,
  ) {
    this.clock = new SessionClock(settings.sessionTimeout);
    this.nextServer = randomInt(settings.servers.length);
    this.connect();
  }

  /** The link, for a step of `run`. */
  get current(): Link {
    if (this.connected && this.link) return this.link;
    throw new ZooKeeperError('CONNECTION_LOSS');
  }

  /** Runs `step` when connected, and again after each lost link until the `deadline`. */
  async run<T>(step: () => Promise<T>, deadline: number): Promise<T> {
    for (;;) {
      if (!this.connected) await this.reconnection(deadline);
      try {
        return await step();
      } catch (error) {
        if (!failedWith(error, 'CONNECTION_LOSS')) throw error;
      }
    }
  }

  async commit(operations: readonly Operation[]): Promise<Committed> {
    const sent = performance.now();
    try {
      const committed = await this.current.commit(operations);
      this.clock.writeCommitted(sent);
      return committed;
    } catch (error) {
      // These verdicts come from the leader too, after it has checked the session.
      if (failedWith(error, 'NO_NODE', 'NO_AUTH')) this.clock.writeCommitted(sent);
      throw error;
    }
  }

  /** Ends the session, which frees its locks at once if the server can be reached. */
  async close(): Promise<void> {
    const { link, connected } = this;
    this.closed = true;
    this.connected = false;
    clearTimeout(this.timer);
    for (const resume of this.waiting) resume();
    if (!link) return;
    await new Promise<void>((resolve) => {
      this.onEnded = resolve;
      if (!connected) return link.end('closed');
      this.timer = setTimeout(() => link.end('closed'), GOODBYE_LIMIT);
      link.closeSession();
    });
  }

  private async reconnection(deadline: number): Promise<void> {
    const patience = deadline - performance.now();
    if (!this.closed && patience > 0) {
      await new Promise<void>((resolve) => {
        const resume = () => {
          clearTimeout(timer);
          this.waiting.delete(resume);
          resolve();
        };
        const timer = patience < Infinity ? setTimeout(resume, patience) : undefined;
        this.waiting.add(resume);
      });
    }
    if (this.closed) throw new Error('The connection to ZooKeeper is closed');
    if (!this.connected) throw new Error(`ZooKeeper cannot be reached: ${this.lastFailure}`);
  }

  private connect(): void {
    const { servers } = this.settings;
    const server = servers[this.nextServer++ % servers.length] as Server;
    const sent = performance.now();
    const link = (this.link = new Link(server, this.settings, this.key, {
      connected: (key, timeout) => {
        this.key = key;
        this.clock.connected(sent, timeout);
        this.begin(link);
      },
      changed: (path, deleted) => this.owner.changed(path, deleted),
      ended: (reason, sessionExpired) => this.recover(reason, sessionExpired),
    }));
    const limit = Math.max(SHORTEST_HANDSHAKE_LIMIT, this.clock.timeout / 6);
    this.timer = setTimeout(() => link.end('no answer'), limit);
  }

  private begin(link: Link): void {
    this.connected = true;
    clearTimeout(this.timer);
    let missed = 0;
    const beat = (write: boolean) => {
      const sent = performance.now();
      const path = this.settings.root || '/';
      const request = write ? this.commit([{ type: 'check', path }]) : link.read(path);
      request.catch(tolerate('NO_NODE', 'NO_AUTH')).then(
        () => {
          missed = this.failures = 0;
          this.clock.heartbeatAnswered(sent, performance.now());
        },
        (error: Error) => link.end(error.message),
      );
    };
    this.timer = setInterval(() => {
      if (missed++ < MISSED_HEARTBEATS) beat(this.owner.inUse());
      else link.end('no answer');
    }, this.clock.timeout / HEARTBEATS_PER_TIMEOUT);
    // Reads queue behind this write, so they see all that the last link's requests did.
    beat(true);
    for (const resume of this.waiting) resume();
    this.owner.resumed();
  }

  private recover(reason: string, sessionExpired: boolean): void {
    this.link = undefined;
    this.connected = false;
    this.lastFailure = reason;
    clearTimeout(this.timer);
    if (this.closed) return this.onEnded?.();
    if (sessionExpired) {
      this.key = undefined;
      this.owner.expired();
    }
    const triedAll = ++this.failures > this.settings.servers.length;
    const pause = triedAll && !sessionExpired ? randomInt(50, LONGEST_RETRY_PAUSE) : 0;
    this.timer = setTimeout(() => this.connect(), pause);
  }
}
