import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import { failedWith, tolerate } from '../client/errors.js';
import { decodeData, holdName } from './format.js';
import { toNumber } from '../client/server-connection.js';
import { type Entry, Queue } from './queue.js';
import type { Session } from '../client/session.js';
import { BatchWriter } from '../client/batch-writer.js';

const PAGE = 250;

/** Splits bulk work, so that it never holds up a lock's request for long. */
export function* pages<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += PAGE) yield items.slice(start, start + PAGE);
}

/** Reads and writes under the prefix. Each method is a step for `Session.run`. */
export class Tree {
  readonly writer: BatchWriter;
  /** The prefix's path, which is empty for ZooKeeper's own root. */
  readonly root: string;
  private readonly listings = new Map<string, { queue: Promise<Queue>; isOfThisTick: boolean }>();

  constructor(readonly session: Session) {
    this.writer = new BatchWriter(session);
    this.root = session.settings.root;
  }

  directoryNames(): Promise<string[]> {
    return this.session.current.children(this.root || '/');
  }

  async queue(directory: string): Promise<Queue> {
    return Queue.parse(directory, await this.session.current.children(directory));
  }

  /**
   * The queue as it is after every reply so far. Only one listing of a directory is on its way at
   * a time, and callers share it, or a burst would cost its size squared. The first is sent at
   * once: behind a write of the same tick, it would wait for that write's fsync.
   */
  sharedQueue(directory: string): Promise<Queue> {
    const sent = this.listings.get(directory);
    if (sent) {
      const again = () => this.sharedQueue(directory);
      return sent.isOfThisTick ? sent.queue : sent.queue.then(again, again);
    }
    const queue = this.queue(directory).finally(() => this.listings.delete(directory));
    const listing = { queue, isOfThisTick: true };
    this.listings.set(directory, listing);
    process.nextTick(() => (listing.isOfThisTick = false));
    return queue;
  }

  /** Reads one entry of a queue again. Resolves `undefined` if it has left. */
  async probe(entry: Entry): Promise<Entry | undefined> {
    const { current } = this.session;
    const holdPath = `${posix.dirname(entry.path)}/${holdName(entry.uuid, entry, entry.path)}`;
    // In this order: a hold can appear as long as the ephemeral node is there.
    const [isThere, hasHold] = await Promise.all([
      !entry.abandoned && current.exists(entry.path),
      current.exists(holdPath),
    ]);
    if (isThere) return entry;
    return hasHold ? { ...entry, path: holdPath, holdPath, abandoned: true } : undefined;
  }

  /** Resolves whether the node was there. */
  async remove(path: string): Promise<boolean> {
    return !!(await this.writer.write([{ type: 'remove', path }]).catch(tolerate('NO_NODE')));
  }

  /** Makes a node and, only where they are missing, its parents: we may have no rights on those. */
  async makePath(path: string): Promise<void> {
    try {
      await this.session.commit([{ type: 'create', path, mode: 'PERSISTENT' }]);
    } catch (error) {
      if (failedWith(error, 'NODE_EXISTS')) return;
      if (!failedWith(error, 'NO_NODE')) throw error;
      await this.makePath(posix.dirname(path));
      await this.makePath(path);
    }
  }

  /** The leader's clock, which shows only on a write. Nobody ever sees this node. */
  async serverTime(): Promise<number> {
    const path = `${this.root}/%clock-${randomUUID()}`;
    const { results } = await this.session.commit([
      { type: 'create', path, mode: 'EPHEMERAL' },
      { type: 'set', path, data: Buffer.alloc(0) },
      { type: 'remove', path },
    ]);
    return toNumber(results[1]?.stat?.mtime as Buffer);
  }

  /** Deletes the abandoned holds that have expired. Resolves the least time left: 0 if any went. */
  async expireHolds(entries: readonly Entry[]): Promise<number | undefined> {
    const abandoned = entries.filter((entry) => entry.abandoned);
    if (abandoned.length === 0) return undefined;
    const now = await this.serverTime();
    const timesLeft = abandoned.map(async ({ path }) => {
      const hold = await this.session.current.read(path);
      const timeLeft = hold
        ? toNumber(hold.stat.mtime) + (decodeData(hold.data).ttl ?? 0) - now
        : 0;
      if (timeLeft <= 0) await this.remove(path);
      return Math.max(0, timeLeft);
    });
    return Math.min(...(await Promise.all(timesLeft)));
  }
}
