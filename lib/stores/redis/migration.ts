import type { Answer } from '../../contract/store.js';
import { withDeadline } from '../../core/deadline.js';
import { escapeGlob, scan, scanStep } from '../redis-client/commands/scan.js';
import { keyOf } from './layout.js';
import type { Setup } from './options.js';
import { formatOrigin, formatTerms } from './records.js';
import { LEGACY_HOLDERS, LEGACY_STATUS } from './scripts.js';
import type { Shard } from './shard/shard.js';

type Status = [fence: string, channels?: string[]];

/**
 * A look for processes of release 0.1.0 is repeated after the first time, and trusted until the
 * second. One that has just connected waits 2 s before its first grant.
 */
const REFRESH_AFTER = 500;
const TRUSTED_FOR = 1000;

/** How long a shard waits for the other primaries of a Cluster, which may be down. */
const OTHER_SHARDS_TIMEOUT = 400;

const RETRY_IN = 50;
const HOLDERS_PAGE = 200;
const LEGACY_RECORD = /^([\da-f]+:\d+\+?) ([rw]\d+) (\d+) (\d+) (\d+) (.*)$/s;

/**
 * Keeps one shard safe beside format 1, which release 0.1.0 stores in keys of its own. Nothing is
 * granted while such a process is connected, and then not until its locks have been imported.
 */
export class Migration {
  /** When the last look that found nothing to wait for was begun. */
  private clearAt?: number;
  private looking?: Promise<boolean>;
  private importing = false;
  private importFault?: Error;
  /** The fence as it was when its locks were last imported. */
  private importedFence = '';
  /** Whatever the fence says: a process can renew its locks without changing it. */
  private mustImport = false;

  constructor(
    private readonly shard: Shard,
    private readonly allShards: readonly Shard[],
    private readonly setup: Setup,
  ) {}

  /** Whether a grant needs no look first. It keeps the last look fresh. */
  isClear(): boolean {
    if (this.clearAt === undefined) return false;
    const age = this.setup.clock.now() - this.clearAt;
    if (age >= REFRESH_AFTER) void this.look();
    return age < TRUSTED_FOR;
  }

  /** A holder has to notice an old process too, in order to keep it out. */
  watch(): void {
    if (this.setup.clock.now() - (this.clearAt ?? -Infinity) >= TRUSTED_FOR) void this.look();
  }

  /** Acquires after a look or, to spare a round trip where the last one was clear, alongside it. */
  async guard(acquire: () => Promise<Answer>, release: () => Promise<unknown>): Promise<Answer> {
    const later = { status: 'later', retryIn: RETRY_IN } as const;
    const looking = this.look();
    if (this.clearAt === undefined) return (await looking) ? acquire() : later;
    const answer = await acquire();
    const generation = this.shard.generation.id;
    if (!(await looking)) return release().then(() => later);
    // The engine has holders reclaim after a loss, and did not know of this one yet.
    return generation === this.shard.generation.id ? answer : acquire();
  }

  /** Resolves once the hash has every lock, so that an operator is not shown too few. */
  async settle(): Promise<void> {
    const { clock, timeout } = this.setup;
    const giveUpAt = clock.now() + 0.8 * timeout;
    while (!this.isClear() && !(await this.look())) {
      if (clock.now() > giveUpAt) throw new Error('The locks of release 0.1.0 are being imported');
      await clock.sleep(RETRY_IN);
    }
  }

  /** Resolves `false` during an import, and rejects with the reason if no grant may be made. */
  look(): Promise<boolean> {
    if (!this.looking) {
      const done = () => (this.looking = undefined);
      this.looking = this.review();
      this.looking.then(done, done);
    }
    return this.looking;
  }

  private async review(): Promise<boolean> {
    const startedAt = this.setup.clock.now();
    const [[fence, channels], ...others] = await Promise.all([
      this.readStatus(this.shard, this.importedFence),
      // A process subscribes on one primary only.
      ...this.allShards.filter((shard) => shard !== this.shard).map(this.channelsOn),
    ]);
    const processes = [...new Set([channels ?? [], ...others].flat())];
    const isImported = fence === '' || fence.endsWith(' format2');
    const isClear = processes.length === 0 && isImported && !this.mustImport && !this.importing;
    this.clearAt = isClear ? startedAt : undefined;
    this.shard.pause = isClear ? 0 : RETRY_IN;
    if (isClear) return true;

    if (processes.length > 0) {
      this.mustImport = true;
      if (this.shard.claims.holdLocks) await this.keepOut(processes);
      throw new Error(
        `Processes of release 0.1.0 are connected with this prefix (${processes.length}). They ` +
          'cannot see the locks of this release, so none is granted or shown until they have all stopped',
      );
    }
    if (!channels) {
      throw new Error(
        'Release 0.1.0 has used this prefix, and Redis will not say whether it is still ' +
          'connected; allow +pubsub|channels',
      );
    }
    const { importFault } = this;
    if (!this.importing) void this.importLocks(fence);
    if (importFault) throw importFault;
    return false;
  }

  private readStatus(shard: Shard, importedFence: string): Promise<Status> {
    const args = [`${escapeGlob(this.channelPrefix)}${'?'.repeat(12)}`, importedFence];
    return shard.run(LEGACY_STATUS, args, [`${shard.base}~fence`]);
  }

  private readonly channelsOn = (shard: Shard): Promise<string[]> => {
    const channels = this.readStatus(shard, '-').then(
      ([, found]) => found ?? [],
      () => [],
    );
    return withDeadline(channels, OTHER_SHARDS_TIMEOUT, () => [], this.setup.clock);
  };

  private get channelPrefix(): string {
    return `${this.setup.prefix}~inbox:`;
  }

  /** Release 0.1.0 takes a higher epoch than its own to mean that its connection is not valid. */
  private async keepOut(channels: string[]): Promise<void> {
    const ttl = Math.ceil(this.setup.restartGrace) + 3 * TRUSTED_FOR;
    for (const channel of channels) {
      const name = `${this.shard.base}~epoch:${channel.slice(this.channelPrefix.length)}`;
      await this.shard.command(({ client }) => client.set(name, 2 ** 31, 'PX', ttl));
    }
  }

  private async importLocks(fence: string): Promise<void> {
    const { shard } = this;
    this.importing = true;
    this.mustImport = false;
    try {
      await shard.ask('check', '', `- ${/^\d+/.exec(fence)?.[0] ?? 0}`);
      const step = (cursor: string, pattern: string) =>
        shard.command(({ client }) => scanStep(client, cursor, pattern));
      for await (const names of scan(step, `${escapeGlob(shard.base)}*`)) {
        const fields = names.map((name) => name.slice(shard.base.length));
        await Promise.all(fields.map((field) => this.importLock(field)));
      }
      this.importedFence = fence;
      this.importFault = undefined;
    } catch (error) {
      const { message } = error as Error;
      this.importFault = new Error(`The locks of release 0.1.0 could not be imported: ${message}`);
      this.mustImport = true;
    }
    this.importing = false;
  }

  /** Its waiters are left out: they belong to processes that have gone. */
  private async importLock(field: string): Promise<void> {
    if (keyOf(field) === undefined) return;
    const { shard } = this;
    const names = [shard.base + field, `${shard.base}~leases:${field}`];
    for (let offset = 0, isLast = false; !isLast; offset += HOLDERS_PAGE) {
      const args = [`${offset}`, `${HOLDERS_PAGE}`];
      const holders = await shard.run<[string, number][]>(LEGACY_HOLDERS, args, names);
      const imports = holders.map(async ([record, timeLeft]) => {
        const [, name, access = '', token, since, pid, host = ''] =
          LEGACY_RECORD.exec(record) ?? [];
        if (!name || timeLeft < 0) return;
        const terms = formatTerms(access, 1, 1, formatOrigin(Number(pid), host));
        await shard.ask('import', field, `${name} ${token} ${since}`, timeLeft, terms);
      });
      await Promise.all(imports);
      isLast = holders.length < HOLDERS_PAGE;
    }
  }
}
