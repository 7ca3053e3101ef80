import type { HeldLock, LockHolder, LockState, LockWaiter } from '../../contract/store.js';
import { tolerate } from './client/errors.js';
import { annotationName, decodeData, decodeKey, directoryOf } from './tree/format.js';
import { toNumber } from './client/server-connection.js';
import type { Entry, Queue } from './tree/queue.js';
import { pages, type Tree } from './tree/tree.js';

/** Runs a step of work over the session, again if the connection is lost. */
export type RunStep = <T>(step: () => Promise<T>) => Promise<T>;

/** What an operator asks of the store. */
export class Inspector {
  constructor(
    private readonly tree: Tree,
    private readonly runStep: RunStep,
  ) {}

  inspect(key: string): Promise<LockState> {
    return this.runStep(async () => {
      const now = await this.catchUp();
      return this.describe(await this.tree.queue(directoryOf(this.tree.root, key)), now);
    });
  }

  async *list(prefix: string): AsyncIterable<HeldLock> {
    const names = await this.runStep(() => this.catchUp().then(() => this.tree.directoryNames()));
    const keys = names.map(decodeKey).filter((key): key is string => !!key?.startsWith(prefix));
    for (const page of pages(keys.sort())) {
      const locks = await this.runStep(async () => {
        const now = await this.catchUp();
        const read = async (key: string) => {
          const queue = await this.tree.queue(directoryOf(this.tree.root, key));
          return { key, ...(await this.describe(queue, now)) };
        };
        return Promise.all(page.map(read));
      });
      yield* locks.filter(({ holders }) => holders.length > 0);
    }
  }

  async forceRelease(key: string): Promise<boolean> {
    // Picked once: picking again after a lost reply would evict their successors too.
    const holders = await this.runStep(async () => {
      await this.catchUp();
      return (await this.liveQueue(directoryOf(this.tree.root, key))).holders;
    });

    const paths = holders.flatMap(({ path, holdPath }) => [path, holdPath ?? []].flat());
    await this.runStep(() =>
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
    const state: LockState = { holders: [], waiters: [] };
    for (const page of pages(holders)) {
      const described = await Promise.all(page.map((entry) => this.describeHolder(entry, now)));
      state.holders.push(...described.filter((holder) => holder !== undefined));
    }
    for (const page of pages(entries.slice(holders.length))) {
      const nodes = await Promise.all(page.map((entry) => this.read(entry, now)));
      state.waiters.push(...nodes.flatMap((node) => node?.waiter ?? []));
    }
    return state;
  }

  private async describeHolder(entry: Entry, now: number): Promise<LockHolder | undefined> {
    const { session, root } = this.tree;
    const [node, annotation] = await Promise.all([
      this.read(entry, now),
      session.current.read(`${root}/${annotationName(entry.uuid)}`),
    ]);
    if (!node) return undefined;
    const { waiter, ttl, stat } = node;
    // Curator's locks have no ttl, and end only with their session.
    const timeLeft =
      ttl === undefined ? session.validity.timeout : Math.max(0, toNumber(stat.mtime) + ttl - now);
    if (entry.abandoned && timeLeft === 0) return undefined;
    const token = entry.abandoned ? undefined : toNumber(stat.czxid);
    const text = annotation?.data?.toString();
    return { ...waiter, token, timeLeft, ...(text && { annotation: text }) };
  }

  private async read({ path, mode, permits, weight }: Entry, now: number) {
    const node = await this.tree.session.current.read(path);
    if (!node) return undefined;
    const { host = '', pid = 0, ttl, waited = 0, claim, note } = decodeData(node.data);
    const waiter: LockWaiter = {
      host,
      pid,
      mode,
      age: Math.max(0, now - toNumber(node.stat.ctime) - waited),
      ...(permits > 1 && { permits, weight }),
      ...(claim !== undefined && { claim }),
      ...(note !== undefined && { note }),
    };
    return { waiter, ttl, stat: node.stat };
  }
}
