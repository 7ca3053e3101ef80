import { posix } from 'node:path';
import type { StoreContext } from '../../../contract/store.js';
import { withDeadline } from '../../../core/deadline.js';
import { Session, type SessionOwner } from '../client/session.js';
import { type ClientSettings, MAX_TRANSACTION_BYTES } from '../client/settings.js';
import { Directories } from '../tree/directories.js';
import type { CuratorRecipe } from '../tree/format.js';
import { Tree } from '../tree/tree.js';
import type { Contender, ContenderServices } from './contender.js';
import type { PredecessorWatcher } from './predecessor-watcher.js';
import { PathQuota } from './quota.js';

/** How long `close` lets the last deletions take. */
const CLEANUP_TIMEOUT = 500;

/** One ZooKeeper session with its claims. To each other, two sessions are like two processes. */
export class LockSession implements ContenderServices, SessionOwner {
  readonly tree: Tree;
  readonly directories: Directories;
  readonly connectTimeout: number;
  readonly contenders = new Set<Contender>();
  readonly watchers = new Map<string, PredecessorWatcher>();
  readonly claimQuota = new PathQuota(0.8 * MAX_TRANSACTION_BYTES);
  readonly annotationQuota = new PathQuota(0.2 * MAX_TRANSACTION_BYTES);
  private hasConnected = false;

  constructor(
    settings: ClientSettings,
    readonly recipe: CuratorRecipe,
    readonly context: StoreContext,
  ) {
    this.tree = new Tree(new Session(settings, context.clock, this));
    this.directories = new Directories(this.tree);
    // Just before the engine gives up, so that its error names the cause.
    this.connectTimeout = 0.95 * context.timeout;
  }

  inUse(): boolean {
    return this.contenders.size > 0;
  }

  connected(): void {
    for (const watcher of this.watchers.values()) watcher.onConnected();
    if (this.hasConnected) this.context.listener.reconnected();
    this.hasConnected = true;
  }

  expired(): void {
    const { listener } = this.context;
    listener.warn('The ZooKeeper session expired, and its locks with it; starting a new one');
    for (const contender of [...this.contenders]) contender.onExpired();
  }

  changed(path: string, deleted: boolean): void {
    this.watchers.get(posix.dirname(path))?.onChanged(path, deleted);
  }

  async close(): Promise<void> {
    for (const contender of this.contenders) contender.stop();
    const cleanup = this.directories.removeIdle(true);
    await withDeadline(cleanup, CLEANUP_TIMEOUT, () => undefined, this.context.clock);
    await this.tree.session.close();
  }
}
