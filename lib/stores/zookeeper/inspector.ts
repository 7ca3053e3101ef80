import type { HeldLock, LockHolder, LockState, LockWaiter } from '../../contract/store.js';
import { tolerate } from './errors.js';
import { decodeData, decodeKey } from './layout.js';
import { toNumber } from './link.js';
import type { Entry, Queue } from './queue.js';
import type { Tree } from './tree.js';

const PAGE = 100;

/** Runs a step of work over the session, again if the link is lost. */
export type Attempt = <T>(step: () => Promise<T>) => Promise<T>;

export function* pages<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += PAGE) yield items.slice(start, start + PAGE);
}

/** What an operator asks of the store. */
export class Inspector {
  constructor(
    private readonly tree: Tree,
    private readonly attempt: Attempt,
  ) {}

  inspect(key: string): Promise<LockState> {
    return this.attempt(async () => {
      const now = await this.catchUp();
      return this.describe(await this.tree.queue(this.tree.directoryOf(key)), now);
    });
  }

  async *list(prefix: string): AsyncIterable<HeldLock> {
    const names = await this.attempt(() => this.catchUp().then(() => this.tree.directoryNames()));
    const keys = names.map(decodeKey).filter((key): key is string => !!key?.startsWith(prefix));
    for (const page of pages(keys.sort())) {
      const locks = await this.attempt(async () => {
        const now = await this.catchUp();
        const read = async (key: string) => {
          const queue = await this.tree.queue(this.tree.directoryOf(key));
          return { key, ...(await this.describe(queue, now)) };
        };
        return Promise.all(page.map(read));
      });
      yield* locks.filter(({ holders }) => holders.length > 0);
    }
  }

  async forceRelease(key: string): Promise<boolean> {
    // Picked once: picking again after a lost reply would evict their successors too.
    const holders = await this.attempt(async () => {
      await this.catchUp();
      return (await this.liveQueue(this.tree.directoryOf(key))).holders;
    });

    const paths = holders.flatMap(({ path, holdPath }) => [path, holdPath ?? []].flat());
    await this.attempt(() =>
      Promise.all([...new Set(paths)].map((path) => this.tree.remove(path))),
    );
    return holders.length > 0;
  }

  private async liveQueue(directory: string): Promise<Queue> {
    const queue = await this.tree.queue(directory);
    return (await this.tree.expireHolds(queue.holders)) === 0 ? this.liveQueue(directory) : queue;
  }

  /** Resolves the server's time. Being a write, it also brings a lagging follower up to date. */
  private async catchUp(): Promise<number> {
    return (await this.tree.serverTime().catch(tolerate('NO_NODE'))) ?? Date.now();
  }

  private async describe({ entries, holders }: Queue, now: number): Promise<LockState> {
    const described = await Promise.all(entries.map((entry) => this.describeEntry(entry, now)));
    const asWaiter = ({ host, pid, mode, age }: LockHolder): LockWaiter => ({
      host,
      pid,
      mode,
      age,
    });
    return {
      holders: described.slice(0, holders.length).filter((holder) => holder !== undefined),
      waiters: described
        .slice(holders.length)
        .flatMap((waiter) => (waiter ? asWaiter(waiter) : [])),
    };
  }

  private async describeEntry(entry: Entry, now: number): Promise<LockHolder | undefined> {
    const { current, clock } = this.tree.session;
    const node = await current.read(entry.path);
    if (!node) return undefined;
    const { host = '', pid = 0, ttl, waited = 0 } = decodeData(node.data);
    const { ctime, mtime, czxid } = node.stat;
    // Curator's locks have no ttl, and end only with their session.
    const timeLeft = ttl === undefined ? clock.timeout : Math.max(0, toNumber(mtime) + ttl - now);
    if (entry.abandoned && timeLeft === 0) return undefined;
    const age = Math.max(0, now - toNumber(ctime) - waited);
    const token = entry.abandoned ? undefined : toNumber(czxid);
    return { host, pid, mode: entry.mode, age, token, timeLeft };
  }
}
