import type {
  Answer,
  Claim,
  Finding,
  HeldLock,
  LockState,
  StoreConnection,
  StoreContext,
} from '../../contract/store.js';
import { diagnose } from './diagnose.js';
import { Inspector, type RunStep } from './inspector.js';
import type { ZookeeperSettings } from './options.js';
import { claimBytes, Contender } from './recipe/contender.js';
import { JoinThrottle } from './recipe/join-throttle.js';
import { LockSession } from './recipe/lock-session.js';
import { SessionPool } from './recipe/session-pool.js';
import { sweep } from './tree/sweep.js';

const CLEANUP_INTERVAL = 1000;
const TIMEOUTS_PER_SWEEP = 4;

const ignore = () => undefined;

export class ZooKeeperConnection implements StoreConnection {
  /** By claim id, until the release. */
  private readonly contenders = new Map<number, Contender>();
  private readonly sessions: SessionPool;
  private readonly throttle: JoinThrottle;
  private readonly inspector: Inspector;
  private readonly timers: NodeJS.Timeout[];

  constructor(
    private readonly settings: ZookeeperSettings,
    context: StoreContext,
  ) {
    this.sessions = new SessionPool(() => new LockSession(settings, settings.curator, context));
    this.throttle = new JoinThrottle(context);
    const { tree, directories } = this.sessions.first;
    this.inspector = new Inspector(tree, this.runStep);

    // With jitter, so that processes that started together do not sweep together.
    const sweepInterval = settings.sessionTimeout * (TIMEOUTS_PER_SWEEP + Math.random());
    this.timers = [
      setInterval(() => void this.sessions.cleanUp(), CLEANUP_INTERVAL).unref(),
      setInterval(() => void sweep(tree, directories).catch(ignore), sweepInterval).unref(),
    ];
  }

  async acquire(claim: Claim): Promise<Answer> {
    const { id } = claim;
    const contender = this.contenders.get(id) ?? this.addContender(claim);
    const ask = () => contender.acquire(claim);
    try {
      return await (contender.isIdle ? this.throttle.run(claim, ask) : ask());
    } finally {
      // It neither holds nor waits, so the engine may never mention it again.
      const isOver = contender.isIdle && !this.throttle.has(id);
      if (isOver && this.contenders.get(id) === contender) this.release(claim, 0).catch(ignore);
    }
  }

  async renew(claim: Claim, ttl: number): Promise<number> {
    return (await this.contenders.get(claim.id)?.renew(ttl)) ?? 0;
  }

  async release({ id }: Claim, linger: number): Promise<boolean> {
    const contender = this.contenders.get(id);
    this.contenders.delete(id);
    this.throttle.cancel(id);
    return contender?.release(linger) ?? false;
  }

  async annotate(claim: Claim, text: string): Promise<void> {
    await this.contenders.get(claim.id)?.annotate(text);
  }

  inspect(key: string): Promise<LockState> {
    return this.inspector.inspect(key);
  }

  list(prefix: string): AsyncIterable<HeldLock> {
    return this.inspector.list(prefix);
  }

  forceRelease(key: string): Promise<boolean> {
    return this.inspector.forceRelease(key);
  }

  ping(): Promise<void> {
    return this.runStep(() => this.sessions.first.tree.session.ping());
  }

  diagnose(): Promise<Finding[]> {
    return this.runStep(() => diagnose(this.sessions.first.tree));
  }

  close(): Promise<void> {
    this.timers.forEach(clearInterval);
    return this.sessions.close();
  }

  private addContender(claim: Claim): Contender {
    const bytes = claimBytes(this.settings.root, claim);
    const contender = new Contender(claim, bytes, this.sessions.sessionFor(bytes));
    this.contenders.set(claim.id, contender);
    return contender;
  }

  private readonly runStep: RunStep = (step) => {
    const { tree, connectTimeout } = this.sessions.first;
    return tree.session.run(step, connectTimeout);
  };
}
