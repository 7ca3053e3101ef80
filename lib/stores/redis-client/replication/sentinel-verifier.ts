import { lookup } from 'node:dns/promises';
import type { Redis, RedisOptions } from 'ioredis';
import { withDeadline } from '../../../core/deadline.js';
import { Deferred } from '../../../core/deferred.js';
import type { ClientSetup } from '../config/setup.js';
import { NodePool } from './node-pool.js';
import { FullCoverage } from './primary-verifier.js';
import type { PrimaryReport, PrimaryVerifier } from './primary-verifier.js';

const STRAGGLER_WAIT = 250;

interface Opinion {
  readonly verdict: 'covered' | 'vouches' | 'abstains' | 'names another' | 'is replacing it';
  /** Grows with each failover, so it tells which of two sentinels is behind. */
  readonly epoch: number;
}

/** No sentinel may object, and unless all known replicas acknowledge, half must vouch. */
export class SentinelVerifier implements PrimaryVerifier {
  private readonly coverage = new FullCoverage();
  private readonly pool: NodePool;
  private readonly sentinels: RedisOptions[];
  private readonly name: string;

  constructor(options: RedisOptions, { timeout }: ClientSetup) {
    const { sentinelUsername: username, sentinelPassword: password, sentinelTLS: tls } = options;
    const settings = { port: 26379, family: options.family, username, password, tls };
    this.sentinels = options.sentinels!.map((address) => ({ ...settings, ...address }));
    this.name = options.name!;
    this.pool = new NodePool({ timeout, credentials: undefined });
  }

  async verify(primary: Redis, report: PrimaryReport): Promise<boolean> {
    if (this.coverage.holdsFor(report)) {
      this.disconnect();
      return true;
    }
    const opinions = await this.poll(primary, report);
    const newest = Math.max(...opinions.map(({ epoch }) => epoch));
    const verdicts = opinions.filter(({ epoch }) => epoch === newest).map(({ verdict }) => verdict);
    if (verdicts.includes('names another') || verdicts.includes('is replacing it')) return false;
    const vouching = verdicts.filter((verdict) => verdict === 'vouches' || verdict === 'covered');
    if (verdicts.includes('covered') && !verdicts.includes('vouches')) {
      return this.coverage.record(report);
    }
    return 2 * vouching.length >= this.sentinels.length;
  }

  disconnect(): void {
    this.pool.disconnect();
  }

  /** Once half have answered, the rest get only a moment more, since one of them may hang. */
  private async poll(primary: Redis, report: PrimaryReport): Promise<Opinion[]> {
    const opinions: Opinion[] = [];
    const half = new Deferred<void>();
    const all = Promise.all(
      this.sentinels.map(async (node) => {
        const opinion = await this.pool.ask(node, (sentinel) =>
          this.opinionOf(sentinel, primary, report),
        );
        if (opinion && 2 * opinions.push(opinion) >= this.sentinels.length) half.resolve();
      }),
    );
    await Promise.race([all, half.promise]);
    await withDeadline(all, STRAGGLER_WAIT, () => undefined);
    return [...opinions];
  }

  private async opinionOf(
    sentinel: Redis,
    primary: Redis,
    { id, inSync }: PrimaryReport,
  ): Promise<Opinion> {
    const fields = (await sentinel.call('SENTINEL', 'MASTER', this.name)) as string[];
    const field = (name: string) =>
      fields[fields.findIndex((f, i) => i % 2 === 0 && f === name) + 1]!;
    const says = (verdict: Opinion['verdict']) => ({ verdict, epoch: +field('config-epoch') });
    const flags = field('flags');
    // A sentinel reads the run id only every 10 s, and the server may hide it from us.
    const isOurs =
      field('runid').startsWith(id) || (await isAt(primary, field('ip'), field('port')));
    // In `wait_start` it has not been elected, and a lone sentinel never will be.
    if (
      isOurs &&
      flags.includes('failover_in_progress') &&
      field('failover-state') !== 'wait_start'
    ) {
      return says('is replacing it');
    }
    // One that cannot reach the primary may itself be the one that is cut off.
    if (flags !== 'master' || !(isOurs || field('runid'))) return says('abstains');
    if (!isOurs) return says('names another');
    if (Number(field('num-slaves')) <= inSync) return says('covered');
    // This fails on a sentinel that is cut off from the others.
    return sentinel.call('SENTINEL', 'CKQUORUM', this.name).then(
      () => says('vouches'),
      () => says('abstains'),
    );
  }
}

/** Whether the client's socket leads to the address that a sentinel has named. */
async function isAt({ options, stream }: Redis, host: string, port: string): Promise<boolean> {
  const { natMap } = options;
  const key = `${host}:${port}`;
  const mapped = (typeof natMap === 'function' ? natMap(key) : natMap?.[key]) ?? { host, port };
  if (Number(mapped.port) !== stream.remotePort) return false;
  const found = await lookup(mapped.host, { all: true }).catch(() => []);
  return found.some(({ address }) => address === stream.remoteAddress);
}
