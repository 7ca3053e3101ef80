import type { Answer, Claim } from '../../contract/store.js';
import { ClaimNode, type NodeServices } from './claim-node.js';
import { failedWith } from './errors.js';
import { LAST_SEQUENCE, sequenceOf } from './layout.js';
import { Lookout } from './lookout.js';
import type { Queue } from './queue.js';
import type { Watches } from './watches.js';

export interface PlaceServices extends NodeServices {
  readonly watches: Watches;
}

/** A holder that had to wait records its grant this late, so a hot key never pays for the write. */
const STAMP_DELAY = 100;
const LATER: Answer = { status: 'later', retryIn: 50 };

/** One claim, from its first request to its release. Its requests run one after another. */
export class Place {
  /** The engine has been told that the claim waits or holds. */
  state: 'new' | 'waiting' | 'holding' = 'new';
  private readonly directory: string;
  private node?: ClaimNode;
  private lookout?: Lookout;
  private joinedAt = 0;
  private turn: Promise<unknown> = Promise.resolve();
  private requests = 0;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly claim: Claim,
    private readonly services: PlaceServices,
  ) {
    this.directory = services.tree.directoryOf(claim.key);
    services.directories.use(this.directory);
  }

  get isIdle(): boolean {
    return this.state === 'new' && this.requests === 0;
  }

  acquire(claim: Claim): Promise<Answer> {
    const sent = performance.now();
    return this.inTurn(() => this.ask(claim, sent), this.services.context.timeout);
  }

  renew(ttl: number): Promise<number> {
    const sent = performance.now();
    return this.inTurn(async () => {
      clearTimeout(this.timer);
      const holds = this.state === 'holding' && (await this.node?.stamp(ttl));
      return holds ? this.lease(ttl, sent) : 0;
    }, this.services.context.timeout);
  }

  /** Keeps the key for `ms` more, and then calls `due`. Resolves whether it held the key. */
  linger(ms: number, due: () => void): Promise<boolean> {
    clearTimeout(this.timer);
    this.timer = setTimeout(due, ms).unref();
    return this.inTurn(async () => {
      const { node } = this;
      if (!node || this.state !== 'holding') return false;
      return (node.hasHold || (await node.hold(ms))) && node.stamp(ms);
    }, Infinity);
  }

  /** Never gives up: a node that was left behind would block its key as long as the session lives. */
  async release(): Promise<boolean> {
    try {
      await this.turn;
      if (!this.node) return false;
      const held = this.state === 'holding';
      return (await this.inTurn(() => this.leaveQueue(), Infinity)) && held;
    } finally {
      this.stop();
      this.services.directories.leave(this.directory);
    }
  }

  /** The session has ended, and the node with it. */
  forget(): void {
    this.node = undefined;
    this.state = 'new';
    this.lookout?.stop();
  }

  stop(): void {
    clearTimeout(this.timer);
    this.lookout?.stop();
  }

  private inTurn<T>(step: () => Promise<T>, patience: number): Promise<T> {
    const deadline = performance.now() + patience;
    const result = this.turn.then(() => this.services.tree.session.run(step, deadline));
    const finish = () => this.requests--;
    this.requests++;
    this.turn = result.then(finish, finish);
    return result;
  }

  private async ask(claim: Claim, sent: number): Promise<Answer> {
    for (;;) {
      if (!this.node) {
        this.node = new ClaimNode(this.claim, this.directory, this.services);
        this.joinedAt = performance.now();
        this.state = 'new';
      }
      try {
        const answer = await this.judge(claim, this.node, await this.node.enqueue(), sent);
        if (answer) return answer;
      } catch (error) {
        if (!failedWith(error, 'NO_CHILDREN_FOR_EPHEMERALS')) throw error;
        return { status: 'foreign' };
      }
    }
  }

  /** Resolves nothing when the queue must be read again. */
  private async judge(claim: Claim, node: ClaimNode, queue: Queue, sent: number) {
    const position = queue.positionOf(node.uuid);
    if (position < 0) return void this.forget();
    if (sequenceOf(node.path as string) > LAST_SEQUENCE) return this.awaitFreshDirectory();
    if (position < queue.holders.length) return this.grant(claim, node, queue, sent);

    const retryIn = await this.services.tree.expireHolds(queue.holders);
    if (retryIn === 0) return undefined;
    const { permits } = queue.holders[0] ?? claim;
    if (permits !== claim.permits) return this.withdraw({ status: 'mismatch', permits });
    if (!claim.queue) return this.withdraw({ status: 'taken', retryIn });

    const { tree, watches, context } = this.services;
    this.lookout ??= new Lookout(tree, watches, () => context.listener.wake(claim.id));
    if (!(await this.lookout.watch(this.directory, queue, position))) return undefined;
    const joined = this.state === 'new';
    this.state = 'waiting';
    return { status: 'taken', retryIn, joined } satisfies Answer;
  }

  private async grant(claim: Claim, node: ClaimNode, queue: Queue, sent: number) {
    this.lookout?.stop();
    const { safeUntil, timeout } = this.services.tree.session.clock;
    // After a long stall, the next heartbeats must first show that the session is still safe.
    if (safeUntil - performance.now() < timeout / 4) return LATER;
    if (this.state === 'waiting') node.waited = Math.floor(performance.now() - this.joinedAt);
    if (claim.holdAtLeast > 0 && this.state !== 'holding') {
      if (!(await node.hold(claim.holdAtLeast))) return undefined;
    }

    const isFollowed = claim.permits > 1 && queue.entries.at(-1)?.uuid !== node.uuid;
    if (isFollowed || this.state === 'holding') {
      if (!(await node.stamp(claim.ttl))) return undefined;
    } else if (this.state === 'waiting') {
      const stamp = () => void node.stamp(claim.ttl - STAMP_DELAY).catch(() => undefined);
      this.timer = setTimeout(stamp, STAMP_DELAY).unref();
    }
    this.state = 'holding';
    const ttl = this.lease(claim.ttl, sent);
    return { status: 'granted', token: node.czxid, ttl } satisfies Answer;
  }

  private lease(ttl: number, sent: number): number {
    const guaranteed = Math.floor(this.services.tree.session.clock.safeUntil - sent);
    return Math.max(0, Math.min(ttl, guaranteed));
  }

  /** Lets the queue of a key that has never been idle run empty, so that its sequence restarts. */
  private async awaitFreshDirectory(): Promise<Answer> {
    await this.leaveQueue();
    await this.services.directories.removeIfOurs(this.directory);
    return LATER;
  }

  private async withdraw(answer: Answer): Promise<Answer> {
    await this.leaveQueue();
    return answer;
  }

  private async leaveQueue(): Promise<boolean> {
    this.stop();
    const removed = await this.node?.remove();
    this.forget();
    return removed ?? true;
  }
}
