import { mayJoin, weightOf } from '../../../contract/admission.js';
import type { Claim } from '../../../contract/store.js';
import type { Clock, Timer } from '../../../core/clock.js';
import { failedWith } from '../client/errors.js';
import { type Entry, Queue } from '../tree/queue.js';
import type { Tree } from '../tree/tree.js';

/** A node of this session that waits for its turn. */
export interface WaitingNode {
  readonly claim: Claim;
  readonly uuid: string;
  readonly sequence: number;
  /** It holds the key now, or else its node is gone. It has been removed from the watcher. */
  settle(holds: boolean): void;
}

/** Probing one entry costs about as much as listing this many. */
const ENTRIES_PER_PROBE = 8;
/** A queue this short is always listed. */
const SHORT_QUEUE = 16;

/**
 * Follows one key's queue for all of a session's waiters on it. No one overtakes, so only the first
 * of them can be next, and only the nodes that block that one are watched. A long queue is listed
 * once for all the waiters in it. After that only the entries ahead of the first are read again, so
 * the cost of a grant does not depend on the length of the queue.
 */
export class PredecessorWatcher {
  /** In the order of their nodes. */
  private readonly waiters: WaitingNode[] = [];
  /** Paths with a watch that has not fired, so their nodes are still there. */
  private readonly watched = new Set<string>();
  /** An entry of the snapshot may have left. */
  private isStale = false;
  private state: 'idle' | 'running' | 'runAgain' = 'idle';
  private failure?: Error;
  private holdExpiry?: Timer;

  constructor(
    private readonly tree: Tree,
    private readonly clock: Clock,
    private readonly directory: string,
    private snapshot: Queue,
  ) {}

  get isEmpty(): boolean {
    return this.waiters.length === 0;
  }

  /** Whether a new node is certain to be told "taken", so that it need not read the queue. */
  blocks(claim: Claim, sequence: number): boolean {
    const [first] = this.waiters;
    if (!first || first.sequence > sequence || first.claim.permits !== claim.permits) return false;
    // Otherwise the first may be about to enter, with room for this claim too.
    const isFirstBlocked = this.state === 'idle' && !this.isStale;
    return claim.queue || isFirstBlocked || !mayJoin(first.claim, weightOf(first.claim), claim);
  }

  add(waiter: WaitingNode): void {
    const index = this.waiters.findLastIndex(({ sequence }) => sequence < waiter.sequence) + 1;
    this.waiters.splice(index, 0, waiter);
    if (index === 0) this.schedule();
  }

  /** Returns whether it was waiting. */
  remove(waiter: WaitingNode): boolean {
    const index = this.waiters.indexOf(waiter);
    if (index < 0) return false;
    this.waiters.splice(index, 1);
    if (this.isEmpty) this.holdExpiry?.cancel();
    else if (index === 0) this.schedule();
    return true;
  }

  /** Retries what has failed in the background, and throws that failure for a caller to see. */
  poll(): void {
    if (this.isStale) this.schedule();
    if (this.failure) throw this.failure;
  }

  onChanged(path: string, deleted: boolean): void {
    if (!this.watched.delete(path)) return;
    this.isStale ||= deleted;
    this.schedule();
  }

  /** Watches end with their connection. */
  onConnected(): void {
    this.reset();
    this.schedule();
  }

  private reset(): void {
    this.watched.clear();
    this.isStale = true;
  }

  private schedule(): void {
    const wasIdle = this.state === 'idle';
    this.state = 'runAgain';
    if (wasIdle) queueMicrotask(() => void this.run());
  }

  private async run(): Promise<void> {
    try {
      while (this.state === 'runAgain' && this.waiters[0]) {
        this.state = 'running';
        await this.step(this.waiters[0]);
      }
      this.failure = undefined;
    } catch (error) {
      this.reset();
      if (!failedWith(error, 'CONNECTION_LOSS')) this.failure = error as Error;
    }
    this.state = 'idle';
  }

  /** Takes one round trip towards having the first waiter settled, or all its blockers watched. */
  private async step(first: WaitingNode): Promise<void> {
    const position = this.snapshot.positionOf(first.uuid);
    if (position < 0) return this.list();
    const { holders } = this.snapshot;
    if (position < holders.length) return this.probe(position, holders.length);
    return this.isStale
      ? this.probe(0, position + 1)
      : this.watch(this.snapshot.blockersOf(position));
  }

  private async watch(blockers: readonly Entry[]): Promise<void> {
    const { current } = this.tree.session;
    const watchOne = async ({ path }: Entry) => {
      // Before the request, since the event can be read together with the reply.
      this.watched.add(path);
      if (!(await current.read(path, true))) this.onChanged(path, true);
    };
    await Promise.all(blockers.filter(({ path }) => !this.watched.has(path)).map(watchOne));

    // Deleting an expired hold fires its watch.
    const timeLeft = await this.tree.expireHolds(blockers);
    this.holdExpiry?.cancel();
    if (timeLeft && !this.isEmpty) {
      this.holdExpiry = this.clock.setTimer(() => this.schedule(), timeLeft);
    }
  }

  /** Reads the snapshot's entries from `start` to `end` again, in whichever way is cheaper. */
  private async probe(start: number, end: number): Promise<void> {
    const { entries } = this.snapshot;
    const range = entries.slice(start, end);
    const unknown = new Set(range.filter(({ path }) => !this.watched.has(path)));
    if (entries.length <= SHORT_QUEUE + unknown.size * ENTRIES_PER_PROBE) return this.list();

    if (start === 0) this.isStale = false;
    const uuids = new Set(range.map(({ uuid }) => uuid));
    const waiters = this.waiters.slice(0, range.length).filter(({ uuid }) => uuids.has(uuid));
    const probed = await Promise.all(
      range.map(async (entry) => (unknown.has(entry) ? this.tree.probe(entry) : entry)),
    );
    const remaining = probed.filter((entry) => entry !== undefined);
    this.snapshot = new Queue(entries.slice(0, start).concat(remaining, entries.slice(end)));
    this.settle(waiters, remaining);
  }

  private async list(): Promise<void> {
    this.isStale = false;
    const waiters = [...this.waiters];
    this.snapshot = await this.tree.sharedQueue(this.directory);
    this.settle(waiters, this.snapshot.entries);
  }

  /** @param seen What a read for `waiters` has just found. Nobody enters on older knowledge. */
  private settle(waiters: readonly WaitingNode[], seen: readonly Entry[]): void {
    const uuids = new Set(seen.map(({ uuid }) => uuid));
    const lastHolder = this.snapshot.holders.at(-1)?.sequence ?? -1;
    this.schedule();
    for (const waiter of waiters) {
      const isThere = uuids.has(waiter.uuid);
      if (isThere && waiter.sequence > lastHolder) continue;
      if (this.remove(waiter)) waiter.settle(isThere);
    }
  }
}
