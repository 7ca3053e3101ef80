import { randomUUID } from 'node:crypto';
import type { Claim, StoreContext } from '../../contract/store.js';
import type { Directories } from './directories.js';
import { tolerate } from './errors.js';
import { type CuratorRecipe, encodeData, holdName, nodePrefix } from './layout.js';
import { toNumber } from './link.js';
import type { Queue } from './queue.js';
import type { Tree } from './tree.js';

export interface NodeServices {
  readonly context: StoreContext;
  readonly recipe: CuratorRecipe;
  readonly tree: Tree;
  readonly directories: Directories;
}

/** One claim's node in one session. Every method can be run again after a lost link. */
export class ClaimNode {
  readonly uuid = randomUUID();
  /** Known once the node is known to have been made. */
  path?: string;
  czxid = 0;
  /** How long it stood in the queue before the grant. */
  waited = 0;
  private createSent = false;
  private removeSent = false;
  private holdPath?: string;

  constructor(
    private readonly claim: Claim,
    private readonly directory: string,
    private readonly services: NodeServices,
  ) {}

  /** Makes the node unless it has been made, and reads the queue. */
  async enqueue(): Promise<Queue> {
    const { tree, directories, recipe } = this.services;
    if (this.isUncertain) await this.find();
    if (this.path) return tree.sharedQueue(this.directory);
    this.createSent = true;
    const { path, czxid, queue } = await directories.join(this.directory, {
      type: 'create',
      path: `${this.directory}/${nodePrefix(this.uuid, this.claim, recipe)}`,
      data: this.data(this.claim.ttl),
      mode: 'EPHEMERAL_SEQUENTIAL',
    });
    this.path = path;
    this.czxid = czxid;
    return queue ?? tree.sharedQueue(this.directory);
  }

  /** Records the time left, for `inspect`. Resolves whether the node is still there. */
  async stamp(ttl: number): Promise<boolean> {
    const stamped = await this.services.tree.writer
      .write([{ type: 'set', path: this.path as string, data: this.data(ttl) }])
      .catch(tolerate('NO_NODE'));
    return stamped !== undefined;
  }

  /** Keeps the node's place for `ttl` even if the session ends. Resolves whether it still had it. */
  async hold(ttl: number): Promise<boolean> {
    const nodePath = this.path as string;
    const path = (this.holdPath = `${this.directory}/${holdName(this.uuid, this.claim, nodePath)}`);
    const data = this.data(ttl, 0);
    const write = (hold: { type: 'set' } | { type: 'create'; mode: 'PERSISTENT' }) =>
      this.services.tree.writer.write([
        { type: 'check', path: nodePath },
        { ...hold, path, data },
      ]);
    const held = await write({ type: 'create', mode: 'PERSISTENT' })
      .catch(tolerate('NODE_EXISTS'))
      .then((created) => created ?? write({ type: 'set' }))
      .catch(tolerate('NO_NODE'));
    return held !== undefined;
  }

  get hasHold(): boolean {
    return this.holdPath !== undefined;
  }

  /** Resolves `false` only if someone else is known to have deleted the node. */
  async remove(): Promise<boolean> {
    const { tree } = this.services;
    if (this.isUncertain) await this.find();
    if (!this.path) return false;
    const resent = this.removeSent;
    this.removeSent = true;
    const [, removed] = await Promise.all([
      this.holdPath && tree.remove(this.holdPath),
      tree.remove(this.path),
    ]);
    return removed || resent;
  }

  /** A create can succeed and lose its reply. */
  private get isUncertain(): boolean {
    return this.createSent && !this.path;
  }

  private async find(): Promise<void> {
    const { tree } = this.services;
    const queue = await tree.sharedQueue(this.directory);
    const path = queue.entries[queue.positionOf(this.uuid)]?.path;
    const node = path && (await tree.session.current.read(path));
    if (!node) return;
    this.path = path;
    this.czxid = toNumber(node.stat.czxid);
  }

  private data(ttl: number, waited = this.waited): Buffer {
    const { host, pid } = this.services.context;
    return encodeData({ host, pid, ttl, waited });
  }
}
