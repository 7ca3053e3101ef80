import type { Answer, Claim } from '../../../contract/store.js';
import { failedWith, ZooKeeperError } from '../client/errors.js';
import { directoryOf, LAST_SEQUENCE, nodeNameLength, sequenceOf } from '../tree/format.js';
import type { Queue } from '../tree/queue.js';
import { ClaimNode, type NodeServices } from './claim-node.js';
import { PredecessorWatcher, type WaitingNode } from './predecessor-watcher.js';
import { pathBytes, type PathQuota } from './quota.js';

/** What the contenders of one session share. */
export interface ContenderServices extends NodeServices {
  /** How long a request waits for a connection. */
  readonly connectTimeout: number;
  /** Those whose nodes may exist, released or not. */
  readonly contenders: Set<Contender>;
  /** By directory, for each key on which the session waits. */
  readonly watchers: Map<string, PredecessorWatcher>;
  readonly claimQuota: PathQuota;
}

/** A holder that had to wait records its grant this late, so a hot key never pays for the write. */
const RECORD_DELAY = 100;

/**
 * The shortest lease, as a share of the session timeout. Renewed after each third, it outlasts a
 * pause of a third of the session timeout.
 */
const SHORTEST_LEASE = 0.51;

/** What a claim takes of its session's quota. */
export function claimBytes(root: string, claim: Claim): number {
  return pathBytes(`${directoryOf(root, claim.key)}/`) + nodeNameLength(claim);
}

/** One claim, from its first request to its release. Its requests run one after another. */
export class Contender {
  /** `admitted` is a waiter whose turn has come, before the engine has been told. */
  private state: 'new' | 'waiting' | 'admitted' | 'holding' = 'new';
  private readonly directory: string;
  private node?: ClaimNode;
  private wait?: { readonly watcher: PredecessorWatcher; readonly node: WaitingNode };
  private joinedAt = 0;
  private lastRequest: Promise<unknown> = Promise.resolve();
  private requests = 0;
  private timer?: NodeJS.Timeout;

  /** @param bytes From `claimBytes`. */
  constructor(
    private readonly claim: Claim,
    private readonly bytes: number,
    private readonly services: ContenderServices,
  ) {
    this.directory = directoryOf(services.tree.root, claim.key);
    services.directories.use(this.directory);
    services.claimQuota.reserve(bytes);
    services.contenders.add(this);
  }

  /** It neither holds nor waits, and no request is under way. */
  get isIdle(): boolean {
    return this.state === 'new' && this.requests === 0;
  }

  acquire(claim: Claim): Promise<Answer> {
    const sent = this.now();
    return this.serialize(() => this.ask(claim, sent));
  }

  renew(ttl: number): Promise<number> {
    const sent = this.now();
    return this.serialize(async () => {
      clearTimeout(this.timer);
      if (this.state !== 'holding' || !(await this.node?.recordTtl(ttl))) return 0;
      // The new connection makes the engine renew again.
      if (!this.hasFullLease(ttl)) this.services.tree.session.revalidate();
      return this.lease(ttl, sent);
    });
  }

  annotate(text: string): Promise<void> {
    return this.serialize(async () => {
      if (this.state === 'holding') await this.node?.annotate(text);
    });
  }

  /** Resolves whether it held the key. With a `linger`, its node stays for that many ms more. */
  release(linger: number): Promise<boolean> {
    if (linger === 0 || this.state !== 'holding') return this.end();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.end().catch(() => undefined), linger).unref();
    return this.serialize(async () => {
      const { node } = this;
      if (!node || this.state !== 'holding') return false;
      await node.annotate('');
      return (node.hasHold || (await node.hold(linger))) && node.recordTtl(linger);
    }, Infinity);
  }

  /** The session has ended, and the node with it. */
  onExpired(): void {
    const held = this.state === 'holding';
    this.forgetNode();
    if (held) this.services.context.listener.lost(this.claim.id);
  }

  /** Stops all that it does by itself. */
  stop(): void {
    clearTimeout(this.timer);
    this.stopWaiting();
  }

  /** Never gives up: a node that was left behind would block its key as long as the session lives. */
  private async end(): Promise<boolean> {
    const { directories, claimQuota, contenders } = this.services;
    try {
      await this.lastRequest;
      if (!this.node) return false;
      const held = this.state === 'holding';
      return (await this.serialize(() => this.removeNode(), Infinity)) && held;
    } finally {
      this.stop();
      directories.leave(this.directory);
      contenders.delete(this);
      // A node that we were not allowed to delete still counts.
      if (!this.node?.path) claimQuota.free(this.bytes);
    }
  }

  private serialize<T>(step: () => Promise<T>, timeout = this.services.connectTimeout): Promise<T> {
    const result = this.lastRequest.then(() => this.services.tree.session.run(step, timeout));
    const finish = () => this.requests--;
    this.requests++;
    this.lastRequest = result.then(finish, finish);
    return result;
  }

  /** Each step resolves nothing when the state has changed, and another must follow. */
  private async ask(claim: Claim, sent: number): Promise<Answer> {
    for (;;) {
      if (!this.node) {
        this.node = new ClaimNode(this.claim, this.directory, this.services);
        this.joinedAt = this.now();
      }
      try {
        let answer: Answer | undefined;
        if (this.state === 'new') answer = await this.join(claim, this.node, sent);
        else if (this.state === 'waiting') answer = await this.poll(this.node);
        else answer = await this.grant(claim, this.node, sent);
        if (answer) return answer;
      } catch (error) {
        if (!failedWith(error, 'NO_CHILDREN_FOR_EPHEMERALS')) throw error;
        return { status: 'foreign' };
      }
    }
  }

  private async join(claim: Claim, node: ClaimNode, sent: number): Promise<Answer | undefined> {
    const { tree, watchers } = this.services;
    const listed = await node.create();
    const sequence = sequenceOf(node.path as string);
    if (sequence > LAST_SEQUENCE) return this.awaitNewDirectory();
    const watcher = watchers.get(this.directory);
    if (watcher?.blocks(claim, sequence)) {
      return claim.queue ? this.startWaiting(node, watcher) : this.withdraw({ status: 'taken' });
    }

    const queue = listed ?? (await tree.sharedQueue(this.directory));
    const position = queue.positionOf(node.uuid);
    if (position < 0) return void this.forgetNode();
    if (position < queue.holders.length) return this.grant(claim, node, sent);

    const retryIn = await tree.expireHolds(queue.holders);
    if (retryIn === 0) return undefined;
    const { permits } = queue.holders[0] ?? claim;
    if (permits !== claim.permits) return this.withdraw({ status: 'mismatch', permits });
    if (!claim.queue) return this.withdraw({ status: 'taken', retryIn });
    return this.startWaiting(node, watchers.get(this.directory) ?? this.createWatcher(queue));
  }

  /** The watcher follows the queue, so this only shows that the server answers and has the node. */
  private async poll(node: ClaimNode): Promise<Answer | undefined> {
    if (!(await node.exists())) this.forgetNode();
    if (!this.wait) return undefined;
    this.wait.watcher.poll();
    return { status: 'taken' };
  }

  private async grant(claim: Claim, node: ClaimNode, sent: number): Promise<Answer | undefined> {
    const { state } = this;
    if (state === 'admitted') node.waited = Math.floor(this.now() - this.joinedAt);
    const isThere =
      state === 'holding'
        ? await node.recordTtl(claim.ttl)
        : claim.holdAtLeast === 0 || (await node.hold(claim.holdAtLeast));
    if (!isThere) return void (await this.removeNode());

    // After a long stall, too little of the session is certain. `Session.run` repeats the step.
    if (!this.hasFullLease(claim.ttl)) {
      this.services.tree.session.revalidate();
      throw new ZooKeeperError('CONNECTION_LOSS');
    }
    if (state === 'admitted') {
      const record = () => void node.recordTtl(claim.ttl - RECORD_DELAY).catch(() => undefined);
      this.timer = setTimeout(record, RECORD_DELAY).unref();
    }
    this.state = 'holding';
    return { status: 'granted', token: node.czxid, ttl: this.lease(claim.ttl, sent) };
  }

  private hasFullLease(ttl: number): boolean {
    const { safeUntil, timeout } = this.services.tree.session.validity;
    return safeUntil - this.now() >= Math.min(ttl, timeout * SHORTEST_LEASE);
  }

  private lease(ttl: number, sent: number): number {
    const guaranteed = Math.floor(this.services.tree.session.validity.safeUntil - sent);
    // Never 0, which would mean that the node is gone.
    return Math.max(1, Math.min(ttl, guaranteed));
  }

  private createWatcher(queue: Queue): PredecessorWatcher {
    const { tree, context, watchers } = this.services;
    const watcher = new PredecessorWatcher(tree, context.clock, this.directory, queue);
    watchers.set(this.directory, watcher);
    return watcher;
  }

  private startWaiting({ uuid, path }: ClaimNode, watcher: PredecessorWatcher): Answer {
    const settle = (holds: boolean) => {
      this.stopWaiting();
      if (holds) this.state = 'admitted';
      else this.forgetNode();
      this.services.context.listener.wake(this.claim.id);
    };
    const node = { claim: this.claim, uuid, sequence: sequenceOf(path as string), settle };
    this.state = 'waiting';
    this.wait = { watcher, node };
    watcher.add(node);
    return { status: 'taken', joined: true };
  }

  private stopWaiting(): void {
    if (!this.wait) return;
    const { watcher, node } = this.wait;
    this.wait = undefined;
    watcher.remove(node);
    if (watcher.isEmpty) this.services.watchers.delete(this.directory);
  }

  /** Lets the queue of a key that has never been idle run empty, so that its sequence restarts. */
  private async awaitNewDirectory(): Promise<Answer> {
    await this.removeNode();
    await this.services.directories.removeIfOurs(this.directory);
    return { status: 'later', retryIn: 50 };
  }

  private async withdraw(answer: Answer): Promise<Answer> {
    await this.removeNode();
    return answer;
  }

  private async removeNode(): Promise<boolean> {
    this.stop();
    const removed = await this.node?.remove();
    this.forgetNode();
    return removed ?? true;
  }

  private forgetNode(): void {
    this.stopWaiting();
    this.node?.forgetAnnotation();
    this.node = undefined;
    this.state = 'new';
  }

  private now(): number {
    return this.services.context.clock.now();
  }
}
