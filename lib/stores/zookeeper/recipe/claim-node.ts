import type { Claim, StoreContext } from '../../../contract/store.js';
import { LockUsageError } from '../../../core/errors.js';
import { tolerate } from '../client/errors.js';
import { type Operation, toNumber } from '../client/server-connection.js';
import type { Directories } from '../tree/directories.js';
import {
  annotationName,
  type CuratorRecipe,
  encodeData,
  holdName,
  newUuid,
  nodePrefix,
} from '../tree/format.js';
import type { Queue } from '../tree/queue.js';
import type { Tree } from '../tree/tree.js';
import { pathBytes, type PathQuota } from './quota.js';

export interface NodeServices {
  readonly context: StoreContext;
  readonly recipe: CuratorRecipe;
  readonly tree: Tree;
  readonly directories: Directories;
  readonly annotationQuota: PathQuota;
}

/** One claim's nodes in one session. Every method can be run again after a lost connection. */
export class ClaimNode {
  readonly uuid: string;
  /** Known once the node is known to have been made. */
  path?: string;
  czxid = 0;
  /** How long it stood in the queue before the grant. */
  waited = 0;
  private createSent = false;
  private removeSent = false;
  private holdPath?: string;
  private annotationPath?: string;

  constructor(
    private readonly claim: Claim,
    private readonly directory: string,
    private readonly services: NodeServices,
  ) {
    this.uuid = newUuid(claim);
  }

  get hasHold(): boolean {
    return this.holdPath !== undefined;
  }

  /** Makes the node unless it has been made. Resolves the queue, if that came with the reply. */
  async create(): Promise<Queue | undefined> {
    const { directories, recipe } = this.services;
    if (this.isUncertain) await this.find();
    if (this.path) return undefined;
    this.createSent = true;
    const { path, czxid, queue } = await directories.join(this.directory, {
      type: 'create',
      path: `${this.directory}/${nodePrefix(this.uuid, this.claim, recipe)}`,
      data: this.data(this.claim.ttl),
      mode: 'EPHEMERAL_SEQUENTIAL',
    });
    this.path = path;
    this.czxid = czxid;
    return queue;
  }

  exists(): Promise<boolean> {
    return this.services.tree.session.current.exists(this.path as string);
  }

  /** Records the time left, for `inspect`. Resolves whether the node is still there. */
  async recordTtl(ttl: number): Promise<boolean> {
    const written = await this.services.tree.writer
      .write([{ type: 'set', path: this.path as string, data: this.data(ttl) }])
      .catch(tolerate('NO_NODE'));
    return written !== undefined;
  }

  /** Keeps the node's place for `ttl` even if the session ends. Resolves whether it still had it. */
  hold(ttl: number): Promise<boolean> {
    const { writer } = this.services.tree;
    this.holdPath = `${this.directory}/${holdName(this.uuid, this.claim, this.path as string)}`;
    const hold = { path: this.holdPath, data: this.data(ttl, 0) };
    return this.upsert(hold, 'PERSISTENT', (operations) => writer.write(operations));
  }

  /** It has a node of its own, since a write to the claim's node would fire the waiters' watches. */
  async annotate(text: string): Promise<void> {
    const { tree, annotationQuota } = this.services;
    if (text === '') return this.removeAnnotation();
    const path = `${tree.root}/${annotationName(this.uuid)}`;
    if (!this.annotationPath) {
      if (!annotationQuota.fits(pathBytes(path))) {
        throw new LockUsageError('Too many holders of ZooKeeper locks wait for further locks');
      }
      annotationQuota.reserve(pathBytes(path));
      this.annotationPath = path;
    }
    // Not batched, as it can be much larger than any other write.
    const commit = (operations: Operation[]) => tree.session.commit(operations);
    await this.upsert({ path, data: Buffer.from(text) }, 'EPHEMERAL', commit);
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
      this.annotationPath && this.removeAnnotation(),
    ]);
    return removed || resent;
  }

  /** For when the annotation is known to be gone, as after the end of the session. */
  forgetAnnotation(): void {
    if (this.annotationPath) this.services.annotationQuota.free(pathBytes(this.annotationPath));
    this.annotationPath = undefined;
  }

  private async removeAnnotation(): Promise<void> {
    if (this.annotationPath) await this.services.tree.remove(this.annotationPath);
    this.forgetAnnotation();
  }

  /** Writes a further node, provided that the claim's own is there. Resolves whether it was. */
  private async upsert(
    node: { path: string; data: Buffer },
    mode: 'PERSISTENT' | 'EPHEMERAL',
    commit: (operations: Operation[]) => Promise<object>,
  ): Promise<boolean> {
    const check = { type: 'check', path: this.path as string } as const;
    const written = await commit([check, { type: 'create', ...node, mode }])
      .catch(tolerate('NODE_EXISTS'))
      .then((created) => created ?? commit([check, { type: 'set', ...node }]))
      .catch(tolerate('NO_NODE'));
    return written !== undefined;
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
    const { host, pid, session } = this.services.context;
    const { id, note } = this.claim;
    return encodeData({ host, pid, ttl, waited, claim: `${session}:${id}`, note });
  }
}
