import type { Redis, RedisOptions } from 'ioredis';
import { ifAvailable } from '../errors.js';
import type { ClientSetup } from '../config/setup.js';
import { NodePool } from './node-pool.js';
import { FullCoverage } from './primary-verifier.js';
import type { PrimaryReport, PrimaryVerifier } from './primary-verifier.js';

/** A majority of the primaries must vouch for this one, or have given its missing replicas up. */
export class ClusterVerifier implements PrimaryVerifier {
  private readonly coverage = new FullCoverage();
  private readonly pool: NodePool;

  /** @param primaries All of the cluster's, also those that hold no locks. */
  constructor(
    private readonly primaries: () => RedisOptions[],
    setup: ClientSetup,
  ) {
    this.pool = new NodePool(setup);
  }

  async verify(primary: Redis, report: PrimaryReport): Promise<boolean> {
    if (this.coverage.holdsFor(report)) return true;
    const nodes = await nodesKnownTo(primary);
    const self = nodes.find(({ flags }) => flags.includes('myself'))?.id;
    const candidates = nodes.filter(
      (node) => node.follows === self && !node.flags.includes('fail'),
    );
    if (!self || candidates.length <= report.inSync) {
      this.disconnect();
      return this.coverage.record(report);
    }

    const vouches = async (voter: Redis) => {
      const seen = (await nodesKnownTo(voter)).find(({ id }) => id === self);
      return !!seen?.hasSlots && !seen.flags.some((flag) => flag.startsWith('fail'));
    };
    const votes = this.primaries().map((node) => this.pool.ask(node, vouches));
    let missing = Math.floor(nodes.filter(({ hasSlots }) => hasSlots).length / 2) + 1;
    // It does not wait for a node that hangs, once the others are a majority.
    return new Promise((resolve) => {
      const counted = votes.map(async (vote) => (await vote) && --missing === 0 && resolve(true));
      void Promise.all(counted).then(() => resolve(false));
    });
  }

  disconnect(): void {
    this.pool.disconnect();
  }
}

/** Empty on a service that only speaks the cluster protocol, and fails over behind its address. */
async function nodesKnownTo(node: Redis) {
  const table = (await ifAvailable(node.call('CLUSTER', 'NODES'))) as string | undefined;
  return (table?.split('\n') ?? []).map((line) => {
    const [id, , flags = '', follows, ...rest] = line.split(' ');
    return { id, flags: flags.split(','), follows, hasSlots: rest.length > 4 };
  });
}
