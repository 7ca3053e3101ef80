import { Redis } from 'ioredis';
import { bareSettings, onError, idleTimeoutFor } from '../connection.js';
import { lua } from '../lua.generated.js';
import type { ClientSetup } from '../setup.js';
import { wasPromoted } from '../server-info.js';
import type { Info } from '../server-info.js';

/** What a primary says of itself. */
export interface Sighting {
  readonly info: Info;
  /** The start of its run id. */
  readonly server: string;
  readonly firstLook: boolean;
  /** Whether the verifier vouched for this server last time. */
  readonly wasConfirmed: boolean;
  /** Counts of replicas. */
  readonly present: number;
  readonly expected: number;
}

/** Resolves whether the primary may go on with the replicas that it has now. */
export type PrimaryVerifier = (primary: Redis, sighting: Sighting) => Promise<boolean>;

/** There is nothing new to ask about. Having no replica at all stays in doubt. */
const isAsBefore = ({ wasConfirmed, present, expected }: Sighting): boolean =>
  wasConfirmed && present > 0 && present >= expected;

/** With no one to ask, a loss is accepted after a delay. */
export function delayVerifier({ prefix, replicaLossDelay }: ClientSetup): PrimaryVerifier {
  return async (primary, { info, server, firstLook, present, expected }) => {
    // A primary starts a backlog for its first replica, or brings one along when it is promoted.
    if (info.repl_backlog_active !== '1' && expected === 0) return true;
    const lostUnseen = firstLook && !wasPromoted(info);
    const assumed = Math.max(expected, lostUnseen ? 1 : 0);
    const key = `${prefix}~replicas`;
    const needed = await primary.eval(
      lua.replicas,
      1,
      key,
      server,
      present,
      assumed,
      replicaLossDelay,
    );
    return present >= (needed as number);
  };
}

async function clusterAsSeenBy(node: Redis) {
  const table = (await node.call('CLUSTER', 'NODES')) as string;
  return table.split('\n').map((line) => {
    const [id, , flags = '', follows, ...rest] = line.split(' ');
    return { id, flags: flags.split(','), follows, hasSlots: rest.length > 4 };
  });
}

/** A majority of the primaries must vouch for this one, or have given its missing replicas up. */
export function clusterVerifier(primaries: () => Redis[]): PrimaryVerifier {
  return async (primary, sighting) => {
    if (isAsBefore(sighting)) return true;
    const nodes = await clusterAsSeenBy(primary);
    const self = nodes.find(({ flags }) => flags.includes('myself'))?.id;
    const heirs = nodes.filter(({ follows, flags }) => follows === self && !flags.includes('fail'));
    if (heirs.length <= sighting.present) return true;

    const vouches = async (voter: Redis) => {
      const view = await clusterAsSeenBy(voter).catch(() => []);
      const seen = view.find(({ id }) => id === self);
      return seen?.hasSlots && !seen.flags.some((flag) => flag.startsWith('fail'));
    };
    const votes = await Promise.all(primaries().map(vouches));
    return 2 * votes.filter(Boolean).length > nodes.filter(({ hasSlots }) => hasSlots).length;
  };
}

/** No sentinel may object, and unless all known replicas are present, half must have a quorum. */
export function sentinelVerifier({ options }: Redis, { timeout }: ClientSetup): PrimaryVerifier {
  const idleTimeout = idleTimeoutFor(timeout);
  const name = options.name ?? '';
  const sentinels = options.sentinels ?? [];

  async function verdictOf(address: (typeof sentinels)[number], { server, present }: Sighting) {
    const sentinel = new Redis({
      ...bareSettings(idleTimeout),
      port: 26379,
      ...address,
      username: options.sentinelUsername,
      password: options.sentinelPassword,
      tls: options.sentinelTLS,
      connectTimeout: idleTimeout / 2,
      commandTimeout: idleTimeout / 2,
    });
    onError(sentinel);
    try {
      await sentinel.connect();
      const fields = (await sentinel.call('SENTINEL', 'MASTER', name)) as string[];
      const field = (wanted: string) => fields[fields.indexOf(wanted, 2) + 1];
      if (field('flags') !== 'master' || !field('runid')?.startsWith(server)) return 'objects';
      if (Number(field('num-slaves')) <= present) return 'misses none';
      // This fails on a sentinel that is itself cut off from the others.
      await sentinel.call('SENTINEL', 'CKQUORUM', name);
      return 'vouches';
    } catch {
      return 'silent';
    } finally {
      sentinel.disconnect();
    }
  }

  return async (_, sighting) => {
    if (isAsBefore(sighting)) return true;
    const verdicts = await Promise.all(sentinels.map((address) => verdictOf(address, sighting)));
    if (verdicts.includes('objects')) return false;
    const vouching = verdicts.filter((verdict) => verdict === 'vouches');
    return verdicts.includes('misses none') || 2 * vouching.length >= verdicts.length;
  };
}
