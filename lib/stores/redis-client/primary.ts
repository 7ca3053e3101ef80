import type { Redis } from 'ioredis';
import { isDenied, SetupError } from './errors.js';
import { Connection, idleTimeoutFor } from './connection.js';
import type { ClientSetup } from './setup.js';
import { Replicas } from './replication/replicas.js';
import { deniedCommands, leastUptime, parseInfo, wasPromoted } from './server-info.js';
import type { Info } from './server-info.js';
import type { PrimaryVerifier } from './replication/primary-verifiers.js';

/** One run of a server, as one connection found it. Times are `performance.now()`. */
export interface ServerIncarnation {
  /** Changes when the server restarts, or another takes its place. */
  readonly id: string;
  /** Until when to hold grants back if it has no data, since it may have just lost it. */
  readonly emptyGraceEnd: number;
  /** The same if its data is an earlier server's. Loading takes time, so this counts from now. */
  readonly staleGraceEnd: number;
}

/** The connection to a server that takes writes, with what is known of its past and its replicas. */
export class Primary {
  readonly connection: Connection;
  readonly replicas: Replicas;
  private lastIncarnation?: ServerIncarnation;
  /** INFO is denied, and the options make up for it. */
  private blind = false;

  constructor(
    template: Redis,
    private readonly setup: ClientSetup,
    verifier: PrimaryVerifier,
    changed: () => void,
    private readonly clustered = false,
  ) {
    this.connection = new Connection(template, idleTimeoutFor(setup.timeout), {
      handshake: () => this.handshake(),
      probe: () => this.probe(),
      changed,
    });
    this.replicas = new Replicas(this.connection, setup.replicas, verifier);
  }

  /** A new object for each connection, and none while there is no connection. */
  get incarnation(): ServerIncarnation | undefined {
    return this.connection.state === 'ready' ? this.lastIncarnation : undefined;
  }

  private async handshake(): Promise<void> {
    const { shardKeys, scriptCommands, restartGrace } = this.setup;
    const [info, denied] = await Promise.all([
      this.readInfo(),
      deniedCommands(this.connection.client, `${shardKeys[0]}~rights`, scriptCommands),
    ]);
    if (denied.length > 0) {
      throw new SetupError(`The Redis user may not run ${denied.join(', ')} under the lock prefix`);
    }
    if (info.cluster_enabled === '1' && !this.clustered) {
      throw new SetupError('This Redis is part of a cluster; use a redis+cluster:// URL');
    }
    const now = performance.now();
    const server = info.run_id?.slice(0, 12) ?? 'unknown';
    const known = this.lastIncarnation?.id === server ? this.lastIncarnation : undefined;
    this.lastIncarnation = {
      id: server,
      emptyGraceEnd: now + restartGrace - (wasPromoted(info) ? 0 : leastUptime(info)),
      staleGraceEnd: now + restartGrace,
      ...known,
    };
    await this.review(info);
  }

  private async readInfo(): Promise<Info> {
    try {
      this.blind = false;
      return parseInfo(await this.connection.client.info());
    } catch (error) {
      if (!isDenied(error)) throw error;
      this.blind = this.setup.replicas !== undefined && this.setup.restartGrace === 0;
      if (this.blind) return {};
      throw new SetupError(
        'The Redis user may not run INFO, which reveals restarts and replicas; allow it with +info',
      );
    }
  }

  private async probe(): Promise<void> {
    if (this.blind) await this.connection.client.time();
    else await this.review(parseInfo(await this.connection.client.info('replication')));
  }

  private async review(info: Info): Promise<void> {
    if (info.role === 'slave') throw new Error('This Redis is a read-only replica');
    if (info.loading === '1') throw new Error('Redis is loading its data');
    if (!this.blind) await this.replicas.review(info, this.lastIncarnation!.id);
  }
}
