import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Claim, Grant, LockStore, StoreConnection, StoreListener } from '../contract/store.js';
import { systemClock } from '../core/clock.js';
import { Breaker } from './breaker.js';
import { detach } from './context.js';
import { Deadlines } from './deadlines.js';
import type { EngineSettings } from './engine-options.js';
import type { LockEvents } from './events.js';
import { Exchange } from './exchange.js';
import type { Request } from './exchange.js';
import { maskKey } from '../core/key-mask.js';
import { Lines } from './lines.js';
import { LocalHolders } from './local-holders.js';
import type { Relay } from './relay.js';
import { Release } from './release.js';
import { Roster } from './roster.js';
import type { Scheduler } from './scheduler.js';

/** The waiter or lease that answers for a claim. */
export interface Claimant {
  readonly claim: Claim;
  /** Asks the store again how the claim stands. */
  recheck(): void;
  handOver?(grant: Grant, since: number): void;
  wake?(): void;
  revoke?(): void;
}

/** One app's use of one store: every request passes through here, and gets a deadline. */
export class StoreLink {
  readonly claimants = new Roster<Claimant>();
  readonly relays = new Map<string, Relay>();
  readonly holders = new LocalHolders();
  readonly lines: Lines;
  readonly deadlines: Deadlines;
  readonly breaker: Breaker | undefined;
  readonly busyStatus: number;
  readonly timeout: number;
  /** Releases on their first try, which closing waits for. */
  releasing = 0;
  closed = false;
  private connection: StoreConnection | undefined;

  constructor(
    readonly name: string,
    readonly store: LockStore,
    settings: EngineSettings,
    readonly scheduler: Scheduler,
    readonly events: LockEvents,
  ) {
    this.timeout = settings.storeTimeout;
    this.busyStatus = settings.busyStatus;
    this.lines = new Lines(scheduler);
    this.deadlines = new Deadlines(scheduler);
    if (!settings.breaker) return;
    this.breaker = new Breaker(
      settings.breaker,
      () => this.ask((connection) => connection.ping()),
      (open) => events.emit('circuit', name, open),
    );
  }

  connect(): StoreConnection {
    if (this.closed) throw new Error('the app has closed');
    // Sockets and timers keep the context that they are made in, which must not own a lock.
    return (this.connection ??= detach(() =>
      this.store.connect({
        session: randomBytes(6).toString('hex'),
        host: hostname(),
        pid: process.pid,
        timeout: this.timeout,
        clock: systemClock,
        listener: this.createListener(),
      }),
    ));
  }

  publicToken(token: number | undefined): number | undefined {
    return token === undefined ? token : token + (this.store.tokenOffset ?? 0);
  }

  /** Calls `onReply` or `onFault`, once and within the timeout. Callbacks spare the hot path promises. */
  request<T>(request: Request<T>, sentAt = performance.now()): void {
    const exchange = new Exchange(this, request, sentAt + this.timeout);
    this.deadlines.start(exchange);
    this.events.emit('storeRequest', this.name);
    let reply: Promise<T>;
    try {
      reply = request.send(this.connection ?? this.connect());
    } catch (error) {
      reply = Promise.reject(error);
    }
    reply.then(
      (value) => exchange.resolve(value),
      (error) => exchange.reject(error),
    );
  }

  ask<T>(send: Request<T>['send'], key?: string): Promise<T> {
    return new Promise((onReply, onFault) => this.request({ key, send, onReply, onFault }));
  }

  /**
   * Ends a claim, keeping a held key taken until `keepUntil`. Resolves `false` when the store says
   * that it was not held. After a fault it resolves `true`, and tries again in the background.
   */
  release(claim: Claim, keepUntil = 0): Promise<boolean> {
    this.claimants.delete(claim.id);
    if (this.closed) return Promise.resolve(true);
    const release = new Release(this, claim, keepUntil);
    this.request(release);
    return release.verdict.promise;
  }

  async close(): Promise<void> {
    const { connection } = this;
    this.closed = true;
    this.connection = undefined;
    this.breaker?.stop();
    await connection?.close().catch((error) => this.warn(this.sanitize(error).message));
  }

  /** A driver's error can carry the command, with its key or password; only the message is kept. */
  sanitize(error: unknown, key?: string): Error {
    const { message, code } = (error ?? {}) as { message?: string; code?: string };
    const text = message || code || String(error);
    const masked = key === undefined ? text : text.replaceAll(key, () => maskKey(key));
    return Object.assign(new Error(masked), code && { code });
  }

  private warn(message: string): void {
    this.events.emit('warning', `Lock store "${this.name}": ${message}`);
  }

  private createListener(): StoreListener {
    const { claimants } = this;
    return {
      granted: (id, grant, since) => claimants.get(id)?.handOver?.(grant, since),
      wake: (id) => claimants.get(id)?.wake?.(),
      lost: (id) => claimants.get(id)?.revoke?.(),
      reconnected: () => claimants.all().forEach((claimant) => claimant.recheck()),
      warn: (message) => this.warn(message),
    };
  }
}
