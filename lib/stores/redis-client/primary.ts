import type { RedisOptions } from 'ioredis';
import { Connection } from './connection/connection.js';
import { SetupError } from './errors.js';
import { handshake } from './connection/handshake.js';
import type { ServerRun } from './connection/handshake.js';
import { LIMITATIONS } from './limitations.js';
import type { PrimaryVerifier } from './replication/primary-verifier.js';
import { Replicas } from './replication/replicas.js';
import type { ClientSetup } from './config/setup.js';
import type { Ticker } from './connection/ticker.js';

/** One run of a server, as one socket found it. */
export interface ServerIncarnation {
  /** The same for all processes. It changes when the server restarts or another takes its place. */
  readonly id: string;
}

/** A primary's place in its deployment. */
export interface PrimaryRole {
  readonly verifier: PrimaryVerifier;
  readonly isClustered: boolean;
  /** The first of the shard keys that it serves now. */
  shardKey(): string;
  changed(): void;
}

/** How often a primary that is not verified is looked up again. Its address may have moved on. */
const REDIAL_INTERVAL = 2000;

/** The connection to a server that takes writes, with what is known of its run and its replicas. */
export class Primary {
  readonly connection: Connection;
  readonly replicas: Replicas;
  private session?: { run: ServerRun; incarnation: ServerIncarnation; openedAt: number };

  constructor(
    options: RedisOptions,
    private readonly setup: ClientSetup,
    private readonly ticker: Ticker,
    private readonly role: PrimaryRole,
  ) {
    this.connection = new Connection(options, setup, ticker, {
      handshake: () => this.handshake(),
      probe: () => this.probe(),
      changed: () => role.changed(),
    });
    this.replicas = new Replicas(this.connection, role.verifier, setup, ticker);
  }

  /** A new object for each socket, and none while there is no socket. */
  get incarnation(): ServerIncarnation | undefined {
    return this.connection.state === 'ready' ? this.session?.incarnation : undefined;
  }

  /** That of the last incarnation, also while there is no socket. */
  get lastId(): string | undefined {
    return this.session?.incarnation.id;
  }

  close(): void {
    this.connection.close();
    this.role.verifier.disconnect();
  }

  private async handshake(): Promise<void> {
    const { connection, role, setup } = this;
    const key = () => `${role.shardKey()}~run`;
    const run = await handshake(connection.client, key, setup.scriptCommands);
    if (run.info?.cluster_enabled === '1' && !role.isClustered) {
      throw new SetupError('This Redis is part of a cluster; use a redis+cluster:// URL');
    }
    if (!run.info?.run_id) connection.warnOnce(LIMITATIONS.noRunId.message);
    const id = run.id.slice(0, 12);
    this.session = { run, incarnation: { id }, openedAt: this.ticker.now() };
    this.replicas.start(id, run.info);
  }

  private async probe(): Promise<void> {
    const { run, openedAt } = this.session!;
    await Promise.all([run.verify(), this.replicas.check()]);
    if (this.replicas.isGivenUp && this.ticker.now() - openedAt > REDIAL_INTERVAL) {
      throw new Error('The Redis primary has lost its replicas');
    }
  }
}
