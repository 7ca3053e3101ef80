import { failedWith, tolerate } from '../client/errors.js';
import { DIRECTORY_MARK } from './format.js';
import type { Committed, Operation, Stat } from '../client/server-connection.js';
import { Queue } from './queue.js';
import { pages, type Tree } from './tree.js';
import { BatchWriter } from '../client/batch-writer.js';

interface Directory {
  /** Our claims that use it. */
  users: number;
  /** What we last saw. Others make and delete it too, so this only saves failed attempts. */
  state: 'missing' | 'ours' | 'found';
  /** Its data version, while it is ours. If it is replaced, our write to it then fails. */
  version: number;
  /** One of our present users got a node into it, so it cannot have gone. */
  occupied: boolean;
  opening?: Promise<unknown>;
}

export interface Joined {
  readonly path: string;
  readonly czxid: number;
  /** The queue as it was just after, where that came at no extra round trip. */
  readonly queue?: Queue;
}

/**
 * Makes each key's parent node with its first child, and deletes it once idle. Deleting it at once
 * would cost writes, and would make Curator's two-step creation fail again and again.
 */
export class Directories {
  private readonly known = new Map<string, Directory>();
  private idle = new Set<string>();
  private longIdle = new Set<string>();
  private removing: Promise<unknown> = Promise.resolve();
  /** Deletions often fail, so they stay out of the batches that callers wait for. */
  private readonly cleanupWriter: BatchWriter;

  constructor(private readonly tree: Tree) {
    this.cleanupWriter = new BatchWriter(tree.session);
  }

  get isEmpty(): boolean {
    return this.known.size === 0;
  }

  use(path: string): void {
    const directory = this.known.get(path);
    if (directory) directory.users++;
    else this.known.set(path, { users: 1, state: 'missing', version: 0, occupied: false });
    this.idle.delete(path);
    this.longIdle.delete(path);
  }

  leave(path: string): void {
    const directory = this.known.get(path) as Directory;
    if (--directory.users > 0) return;
    directory.occupied = false;
    this.idle.add(path);
  }

  /** Adds a node to a directory in use. Calls for one directory take effect in their order. */
  async join(path: string, create: Operation): Promise<Joined> {
    const directory = this.known.get(path) as Directory;
    while (directory.opening) await directory.opening;
    if (directory.occupied) {
      // Not batched: nodes of one transaction share a czxid, and a failed batch loses its order.
      const committed = await this.tree.session.commit([create]).catch(tolerate('NO_NODE'));
      if (committed) return joined(committed);
      directory.occupied = false;
      return this.join(path, create);
    }
    const opened = this.open(path, directory, create);
    const finish = () => (directory.opening = undefined);
    directory.opening = opened.then(finish, finish);
    return opened;
  }

  /** Deletes the directories that have been idle since the call before, or else all idle ones. */
  async removeIdle(all = false): Promise<void> {
    const due = all ? [...this.longIdle, ...this.idle] : [...this.longIdle];
    this.longIdle = all ? new Set() : this.idle;
    this.idle = new Set();
    const removals = due.map((path) => {
      const state = this.known.get(path)?.state;
      this.known.delete(path);
      return () => (state === 'ours' ? this.remove(path) : this.removeIfOurs(path));
    });
    // Any that this misses are left to the sweep.
    for (const page of pages(removals)) {
      this.removing = this.removing.then(() => Promise.allSettled(page.map((remove) => remove())));
    }
    await this.removing;
  }

  async removeIfOurs(path: string): Promise<void> {
    const node = await this.tree.session.current.read(path);
    if (node?.stat.numChildren === 0 && node.data?.equals(DIRECTORY_MARK)) await this.remove(path);
  }

  private async remove(path: string): Promise<void> {
    await this.cleanupWriter
      .write([{ type: 'remove', path }])
      .catch(tolerate('NO_NODE', 'NOT_EMPTY'));
  }

  private async open(path: string, directory: Directory, create: Operation): Promise<Joined> {
    for (;;) {
      const { state } = directory;
      try {
        const result = await (state === 'found'
          ? this.enter(path, create)
          : this.enterOwn(path, directory, create));
        directory.occupied = true;
        return result;
      } catch (error) {
        if (failedWith(error, 'NODE_EXISTS', 'BAD_VERSION') && state !== 'found')
          directory.state = 'found';
        else if (!failedWith(error, 'NO_NODE')) throw error;
        else if (state === 'missing') await this.tree.makePath(this.tree.root);
        else directory.state = 'missing';
      }
    }
  }

  /** Rewriting our own mark returns the number of children, so a lone node needs no read. */
  private async enterOwn(path: string, directory: Directory, create: Operation): Promise<Joined> {
    const data = DIRECTORY_MARK;
    const committed = await this.tree.writer.write(
      directory.state === 'ours'
        ? [create, { type: 'set', path, data, version: directory.version }]
        : [{ type: 'create', path, data, mode: 'PERSISTENT' }, create, { type: 'set', path, data }],
    );
    const { version, numChildren } = committed.results.at(-1)?.stat as Stat;
    directory.state = 'ours';
    directory.version = version;
    const node = joined(committed);
    if (numChildren > 1) return node;
    return { ...node, queue: Queue.parse(path, [node.path.slice(path.length + 1)]) };
  }

  private async enter(path: string, create: Operation): Promise<Joined> {
    let queue: Promise<Queue | undefined> | undefined;
    const committed = await this.tree.writer.write([create], () => {
      queue = this.tree.queue(path).catch(() => undefined);
    });
    return { ...joined(committed), queue: await queue };
  }
}

function joined({ zxid, results }: Committed): Joined {
  return { path: results.findLast(({ path }) => path)?.path as string, czxid: zxid };
}
