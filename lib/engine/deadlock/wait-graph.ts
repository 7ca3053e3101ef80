import { mayJoin, weightOf } from '../../contract/admission.js';
import type { Access, LockHolder, LockState, LockWaiter } from '../../contract/store.js';
import { awaitedBy } from './annotation.js';
import type { AwaitedClaim } from './annotation.js';

export interface Deadlock {
  /** The claim that is to give up. */
  readonly victim: string;
  readonly labels: readonly string[];
  /** Names every claim that the verdict rests on, so that two readings can be compared. */
  readonly evidence: string;
}

export function nodeOf({ store, key }: Pick<AwaitedClaim, 'store' | 'key'>): string {
  return JSON.stringify([store, key]);
}

interface KeyNode {
  readonly waiters: readonly LockWaiter[];
  /** The waiters from this index on can never enter. */
  firstStuck: number;
  holders: { readonly holder: LockHolder; readonly awaited: readonly AwaitedClaim[] }[];
}

/** Who waits for whom, from a reading of some keys. A key that was not read blocks nobody. */
export class WaitGraph {
  private readonly nodes = new Map<string, KeyNode>();
  private readonly stuck = new Set<string | undefined>();

  /** @param states By `nodeOf`. */
  constructor(states: ReadonlyMap<string, LockState>) {
    for (const [name, { holders, waiters }] of states) {
      const blocked = holders.map((holder) => ({ holder, awaited: awaitedBy(holder) }));
      this.nodes.set(name, { waiters, firstStuck: 0, holders: blocked });
      for (const { claim } of waiters) this.stuck.add(claim);
    }
    while (this.reduce());
  }

  /** The deadlock that the waiters of this key are part of, if any. */
  deadlockAt(start: string): Deadlock | undefined {
    const members = this.reachableFrom(start);
    // One that waits for another deadlock may resolve with it, so that one is broken first.
    if (members.size === 0 || [...members].some((name) => !this.reachableFrom(name).has(start))) {
      return undefined;
    }
    const names = [...members].sort();
    // Where only one call blocks a key, refusing it breaks every cycle through that key.
    const [victim] = names
      .flatMap((name) => this.edgesOf(name).map((edge, _, all) => ({ edge, rivals: all.length })))
      .sort((one, other) => one.rivals - other.rivals || one.edge.rank - other.edge.rank);
    const evidence = names.map((name) => {
      const { waiters, firstStuck, holders } = this.nodes.get(name)!;
      const claims = [...holders.map(({ holder }) => holder), ...this.edgesOf(name)];
      return [waiters[firstStuck]?.claim, claims.map(({ claim }) => claim).sort()];
    });
    return {
      victim: victim!.edge.claim,
      labels: [...members].flatMap((name) => this.edgesOf(name).map(({ label }) => label)),
      evidence: JSON.stringify(evidence),
    };
  }

  /**
   * Supposes that each holder which waits for no stuck claim leaves, and lets in whoever can enter
   * then. Returns whether anyone could. What stays stuck in the end is deadlocked.
   */
  private reduce(): boolean {
    const before = this.stuck.size;
    for (const node of this.nodes.values()) {
      node.holders = node.holders.filter(({ awaited }) => awaited.some(this.isStuck));
      const staying = node.holders.map(({ holder }) => accessOf(holder));
      const used = staying.reduce((sum, access) => sum + weightOf(access), 0);
      for (const waiter of node.waiters.slice(node.firstStuck)) {
        if (!mayJoin(staying[0], used, accessOf(waiter))) break;
        this.stuck.delete(waiter.claim);
        node.firstStuck++;
      }
    }
    return this.stuck.size < before;
  }

  private readonly isStuck = ({ claim }: AwaitedClaim): boolean => this.stuck.has(claim);

  private edgesOf(name: string): AwaitedClaim[] {
    return (
      this.nodes.get(name)?.holders.flatMap(({ awaited }) => awaited.filter(this.isStuck)) ?? []
    );
  }

  private reachableFrom(start: string): Set<string> {
    const reached = new Set(this.edgesOf(start).map(nodeOf));
    for (const name of reached) for (const edge of this.edgesOf(name)) reached.add(nodeOf(edge));
    return reached;
  }
}

function accessOf({ mode, permits = 1, weight }: LockWaiter): Access {
  return { mode, permits, weight };
}
