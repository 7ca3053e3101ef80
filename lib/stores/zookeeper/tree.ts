import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import { failedWith, tolerate } from './errors.js';
import { decodeData, encodeKey } from './layout.js';
import { toNumber } from './link.js';
import { type Entry, Queue } from './queue.js';
import type { Session } from './session.js';
import { Writer } from './writer.js';

/** Reads and writes under the prefix. Each method is a step for `Session.run`. */
export class Tree {
  readonly writer: Writer;
  private readonly readsOfThisTick = new Map<string, Promise<Queue>>();

  /** @param root The prefix's path, which is empty for ZooKeeper's own root. */
  constructor(
    readonly session: Session,
    readonly root: string,
  ) {
    this.writer = new Writer(session);
  }

  directoryOf(key: string): string {
    return `${this.root}/${encodeKey(key)}`;
  }

  directoryNames(): Promise<string[]> {
    return this.session.current.children(this.root || '/');
  }

  async queue(directory: string, watch = false): Promise<Queue> {
    return new Queue(directory, await this.session.current.children(directory, watch));
  }

  /**
   * Callers in one tick share a read, or a burst of waiters would cost its size squared. It is sent
   * at once: behind a write of the same tick, it would wait for that write's fsync.
   */
  sharedQueue(directory: string): Promise<Queue> {
    let read = this.readsOfThisTick.get(directory);
    if (!read) {
      this.readsOfThisTick.set(directory, (read = this.queue(directory)));
      process.nextTick(() => this.readsOfThisTick.delete(directory));
    }
    return read;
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
  async expireHolds(holders: readonly Entry[]): Promise<number | undefined> {
    const abandoned = holders.filter((entry) => entry.abandoned);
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
