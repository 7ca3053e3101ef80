import type { Redis } from 'ioredis';
import { isDenied, SetupFault } from './faults.js';
import { Link, patienceFor } from './link.js';
import type { Setup } from './options.js';
import { Replicas } from './replicas.js';
import { deniedCommands, leastUptime, parseInfo, wasPromoted } from './server-info.js';
import type { Info } from './server-info.js';
import type { Witness } from './witnesses.js';

/** One run of a server, as one connection found it. Times are `performance.now()`. */
export interface Visit {
  /** Changes when the server restarts, or another takes its place. */
  readonly server: string;
  /** Until when to hold grants back if it has no data, since it may have just lost it. */
  readonly emptyGraceEnd: number;
  /** The same if its data is an earlier server's. Loading takes time, so this counts from now. */
  readonly staleGraceEnd: number;
}

/** The link to a server that takes writes, with what is known of its past and its replicas. */
export class Primary {
  readonly link: Link;
  readonly replicas: Replicas;
  private lastVisit?: Visit;
  /** INFO is denied, and the options make up for it. */
  private blind = false;

  constructor(
    template: Redis,
    private readonly setup: Setup,
    witness: Witness,
    changed: () => void,
  ) {
    this.link = new Link(template, patienceFor(setup.timeout), {
      greet: () => this.greet(),
      probe: () => this.probe(),
      changed,
    });
    this.replicas = new Replicas(this.link, setup.replicas, witness);
  }

  /** A new object for each connection, and none while there is no connection. */
  get visit(): Visit | undefined {
    return this.link.state === 'ready' ? this.lastVisit : undefined;
  }

  private async greet(): Promise<void> {
    const { layout, restartGrace } = this.setup;
    const [info, denied] = await Promise.all([
      this.readInfo(),
      deniedCommands(this.link.client, `${layout.bases[0]}~rights`),
    ]);
    if (denied.length > 0) {
      throw new SetupFault(`The Redis user may not run ${denied.join(', ')} under the lock prefix`);
    }
    if (info.cluster_enabled === '1' && !layout.clustered) {
      throw new SetupFault('This Redis is part of a cluster; use a redis+cluster:// URL');
    }
    const now = performance.now();
    const server = info.run_id?.slice(0, 12) ?? 'unknown';
    const known = this.lastVisit?.server === server ? this.lastVisit : undefined;
    this.lastVisit = {
      server,
      emptyGraceEnd: now + restartGrace - (wasPromoted(info) ? 0 : leastUptime(info)),
      staleGraceEnd: now + restartGrace,
      ...known,
    };
    await this.review(info);
  }

  private async readInfo(): Promise<Info> {
    try {
      this.blind = false;
      return parseInfo(await this.link.client.info());
    } catch (error) {
      if (!isDenied(error)) throw error;
      this.blind = this.setup.replicas !== undefined && this.setup.restartGrace === 0;
      if (this.blind) return {};
      throw new SetupFault(
        'The Redis user may not run INFO, which reveals restarts and replicas; allow it with +info',
      );
    }
  }

  private async probe(): Promise<void> {
    if (this.blind) await this.link.client.time();
    else await this.review(parseInfo(await this.link.client.info('replication')));
  }

  private async review(info: Info): Promise<void> {
    if (info.role === 'slave') throw new Error('This Redis is a read-only replica');
    if (info.loading === '1') throw new Error('Redis is loading its data');
    if (!this.blind) await this.replicas.review(info, this.lastVisit!.server);
  }
}
