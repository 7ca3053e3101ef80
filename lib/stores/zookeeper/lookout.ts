import type { Entry, Queue } from './queue.js';
import type { Tree } from './tree.js';
import type { Watcher, Watches } from './watches.js';

/** Watches the one node that a waiter has to see change, so that a release wakes one waiter. */
export class Lookout {
  /** Set while only this node's deletion matters, and not its renewals. */
  private blocker?: string;

  constructor(
    private readonly tree: Tree,
    private readonly watches: Watches,
    private readonly wake: () => void,
  ) {}

  /** Resolves `false` if the queue has moved on meanwhile, and must be read again. */
  async watch(directory: string, queue: Queue, position: number): Promise<boolean> {
    this.blocker = queue.blockerOf(position)?.path;
    if (this.blocker) return this.watchBlocker(this.blocker);

    // A semaphore. Its first waiter needs any one holder to leave.
    if (position === queue.holders.length) {
      this.watches.set(this.watcher, directory);
      const latest = await this.tree.queue(directory, true);
      const isUnchanged = ({ path }: Entry, index: number) => latest.entries[index]?.path === path;
      return queue.holders.every(isUnchanged);
    }
    // The others follow the waiter ahead, which writes to its node when it enters.
    const { path } = queue.entries[position - 1] as Entry;
    this.watches.set(this.watcher, path);
    return (await this.tree.session.current.read(path, true))?.stat.version === 0;
  }

  stop(): void {
    this.blocker = undefined;
    this.watches.delete(this.watcher);
  }

  private async watchBlocker(path: string): Promise<boolean> {
    if (this.watches.pathOf(this.watcher) === path) return true;
    this.watches.set(this.watcher, path);
    let isWatched = false;
    try {
      isWatched = (await this.tree.session.current.read(path, true)) !== undefined;
      return isWatched;
    } finally {
      if (!isWatched && this.watches.pathOf(this.watcher) === path) this.stop();
    }
  }

  private readonly watcher: Watcher = (deleted) => {
    if (deleted || !this.blocker) return this.wake();
    this.watchBlocker(this.blocker).then((isWatched) => isWatched || this.wake(), this.wake);
  };
}
