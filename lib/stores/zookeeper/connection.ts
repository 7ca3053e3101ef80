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
import { Directories } from './directories.js';
import { tolerate } from './errors.js';
import { type Attempt, Inspector } from './inspector.js';
import type { Settings } from './options.js';
import { Place, type PlaceServices } from './place.js';
import { Session } from './session.js';
import { sweep } from './sweep.js';
import { Tree } from './tree.js';
import { Watches } from './watches.js';

const TIDY_INTERVAL = 1000;
const TIMEOUTS_PER_SWEEP = 4;
/** How long `close` lets the last deletions take. */
const LAST_TIDY_LIMIT = 500;

const ignore = () => undefined;

export class ZooKeeperConnection implements StoreConnection {
  private readonly places = new Map<number, Place>();
  /** Released, but their nodes may still stand. */
  private readonly leaving = new Set<Place>();
  private readonly session: Session;
  private readonly services: PlaceServices;
  private readonly inspector: Inspector;
  private readonly timers: NodeJS.Timeout[];
  private hasConnected = false;

  constructor(
    private readonly settings: Settings,
    private readonly context: StoreContext,
  ) {
    const watches = new Watches();
    this.session = new Session(settings, {
      inUse: () => this.places.size > 0,
      resumed: () => this.onResumed(),
      expired: () => this.onExpired(),
      changed: (path, deleted) => watches.fire(path, deleted),
    });
    const tree = new Tree(this.session, settings.root);
    const directories = new Directories(tree);
    this.services = { context, recipe: settings.curator, tree, directories, watches };
    this.inspector = new Inspector(tree, this.attempt);

    // With jitter, so that processes that started together do not sweep together.
    const sweepInterval = settings.sessionTimeout * (TIMEOUTS_PER_SWEEP + Math.random());
    this.timers = [
      setInterval(() => void directories.tidy(), TIDY_INTERVAL).unref(),
      setInterval(() => void sweep(tree, directories).catch(ignore), sweepInterval).unref(),
    ];
  }

  async acquire(claim: Claim): Promise<Answer> {
    const place = this.places.get(claim.id) ?? new Place(claim, this.services);
    this.places.set(claim.id, place);
    try {
      return await place.acquire(claim);
    } finally {
      // It neither holds nor waits, so the engine may never mention it again.
      if (place.isIdle && this.places.get(claim.id) === place) this.release(claim, 0).catch(ignore);
    }
  }

  async renew(claim: Claim, ttl: number): Promise<number> {
    return (await this.places.get(claim.id)?.renew(ttl)) ?? 0;
  }

  async release(claim: Claim, linger: number): Promise<boolean> {
    const place = this.places.get(claim.id);
    if (!place) return false;
    this.places.delete(claim.id);
    this.leaving.add(place);
    const remove = () => place.release().finally(() => this.leaving.delete(place));
    if (linger === 0 || place.state !== 'holding') return remove();
    return place.linger(linger, () => void remove().catch(ignore));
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

  /** A write, since a server that has lost its quorum answers reads for a while. */
  async ping(): Promise<void> {
    const path = this.settings.root || '/';
    await this.attempt(() => this.session.commit([{ type: 'check', path }])).catch(
      tolerate('NO_NODE'),
    );
  }

  diagnose(): Promise<Finding[]> {
    return this.attempt(() => diagnose(this.services.tree, this.settings));
  }

  async close(): Promise<void> {
    this.timers.forEach(clearInterval);
    for (const place of [...this.places.values(), ...this.leaving]) place.stop();
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, LAST_TIDY_LIMIT);
      void this.services.directories.tidy(true).then(() => resolve(clearTimeout(timer)));
    });
    await this.session.close();
  }

  private readonly attempt: Attempt = (step) =>
    this.session.run(step, performance.now() + this.context.timeout);

  private onResumed(): void {
    this.services.watches.clear();
    if (this.hasConnected) this.context.listener.reconnected();
    this.hasConnected = true;
  }

  private onExpired(): void {
    const { listener } = this.context;
    listener.warn('The ZooKeeper session expired, and its locks with it; starting a new one');
    for (const place of this.leaving) place.forget();
    for (const [id, place] of [...this.places]) {
      const held = place.state === 'holding';
      place.forget();
      if (held) listener.lost(id);
    }
  }
}
