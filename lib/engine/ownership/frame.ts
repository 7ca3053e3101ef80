import { mayJoin, weightOf } from '../../contract/admission.js';
import type { Access } from '../../contract/store.js';
import type { Call, Suspension } from '../call.js';
import type { LossCause } from '../events.js';
import type { Hold, HoldListener } from '../lease/hold.js';
import type { Verdict } from '../lease/verdict.js';
import type { StoreSession } from '../transport/store-session.js';

/** What keeps frames open: a call's handle, or a scope. */
export interface Owner {
  readonly open: boolean;
  readonly frames: Iterable<Frame>;
  /** The nested calls inside it that wait for a turn, so that it cannot end yet. */
  awaited: Set<NestedWaiter> | undefined;
  frameOn(session: StoreSession, key: string): Frame | undefined;
  onLost(frame: Frame, cause: LossCause): void;
}

/** Who asks for a frame, and for which call. */
export interface Entrant {
  readonly owner: Owner;
  readonly call: Call;
  readonly access: Access;
}

/** A nested call that waits for its siblings. */
export interface NestedWaiter extends Entrant {
  readonly parent: Frame;
  /** The owners that cannot end before it has had its turn. */
  readonly dependents: readonly Owner[];
  readonly suspension: Suspension<Frame>;
}

const NO_CHILDREN: readonly Frame[] = [];

/** Keeps track of the frames that have no parent. */
export interface RootRegistry {
  leave(frame: Frame): void;
}

/**
 * One level of a reentrant lock on one key. The root has the hold from the store, and nested calls
 * are its children, which take turns. A frame lasts until it and all its children have exited.
 */
export class Frame implements Entrant, HoldListener {
  /** Its number in the registry of roots. */
  registryId = 0;
  /** It has exited, and no work ran under it. */
  wasUnused = false;
  private isOpen = true;
  private hasLapsed = false;
  private childFrames: Frame[] | undefined;
  private childrenSoFar = 0;
  private waiters: Set<NestedWaiter> | undefined;
  private queuedHandles = 0;

  constructor(
    readonly owner: Owner,
    readonly call: Call,
    readonly access: Access,
    readonly hold: Hold,
    private readonly above: Frame | RootRegistry,
  ) {}

  get key(): string {
    return this.hold.claim.key;
  }

  get open(): boolean {
    return this.isOpen;
  }

  get parent(): Frame | undefined {
    return this.above instanceof Frame ? this.above : undefined;
  }

  get root(): Frame {
    return this.parent?.root ?? this;
  }

  get children(): readonly Frame[] {
    return this.childFrames ?? NO_CHILDREN;
  }

  get nestedWaiters(): Iterable<NestedWaiter> {
    return this.waiters ?? [];
  }

  /** Lets a nested call in, unless it has to wait for its turn. */
  tryAdmit(entrant: Entrant): Frame | undefined {
    return this.waiters?.size ? undefined : this.admitIfFree(entrant);
  }

  /** Returns a function that gives up the turn. */
  enqueue(waiter: NestedWaiter): () => void {
    if (this.queuedHandles > 0 || this.children.some(isKeptByHandle)) enforceWait(waiter);
    (this.waiters ??= new Set()).add(waiter);
    if (waiter.call.manual) this.queuedHandles++;
    return () => {
      this.dequeue(waiter);
      this.admitWaiters();
    };
  }

  isQueued(waiter: NestedWaiter): boolean {
    return this.waiters?.has(waiter) ?? false;
  }

  /** Ends the owner's own use. `unused` says that its work never ran. */
  exit(unused = false): Verdict {
    if (!this.isOpen) return true;
    this.isOpen = false;
    this.wasUnused = unused;
    if (!this.childFrames?.length) return this.leave(unused);
    this.announceHandle();
    if (this.hasLapsed) this.onLapsed();
    const { hold } = this;
    return this.parent || !hold.held ? hold.check() : hold.confirm();
  }

  onLost(cause: LossCause): void {
    this.call.report.loss(cause, this.hold.token);
    this.owner.onLost(this, cause);
    for (const child of [...this.children]) child.onLost(cause);
  }

  /** A handle may never be released, and must not count as a holder for ever. */
  onLapsed(): void {
    this.hasLapsed = true;
    if (!(this.above instanceof Frame) && hasNoWork(this)) this.above.leave(this);
  }

  private leave(unused: boolean): Verdict {
    const { above, hold } = this;
    if (above instanceof Frame) return above.removeChild(this, unused);
    if (unused) hold.listen(undefined);
    const isLazy = this.call.settings.lazyRelease !== false && !unused;
    const verdict = isLazy ? hold.releaseLazily() : hold.release(unused);
    above.leave(this);
    return verdict;
  }

  private removeChild(child: Frame, unused: boolean): Verdict {
    const held = this.hold.check();
    const children = this.childFrames!;
    children.splice(children.indexOf(child), 1);
    this.admitWaiters();
    if (children.length > 0) return held;
    if (!this.isOpen) return this.leave(false);
    // A scope does not keep a key that it took only for a call that never ran.
    return unused && child.call === this.call && this.childrenSoFar === 1 ? this.exit(true) : held;
  }

  private admitWaiters(): void {
    if (!this.waiters) return;
    for (const waiter of this.waiters) {
      const child = this.admitIfFree(waiter);
      if (!child) return;
      this.dequeue(waiter);
      waiter.suspension.resume(child);
    }
  }

  private dequeue(waiter: NestedWaiter): void {
    if (this.waiters?.delete(waiter) && waiter.call.manual) this.queuedHandles--;
  }

  private admitIfFree({ owner, call, access }: Entrant): Frame | undefined {
    const children = (this.childFrames ??= []);
    if (children.length > 0 && !this.mayShare(children, access)) return undefined;
    const child = new Frame(owner, call, access, this.hold, this);
    children.push(child);
    this.childrenSoFar++;
    // The waiters behind a handle obey `wait` already, but those of the frames above do not.
    if (call.manual) this.announceHandle();
    return child;
  }

  private mayShare(children: Frame[], access: Access): boolean {
    // A semaphore's holder has only its own share to pass on.
    if (this.access.permits > 1) return false;
    const { access: first } = children[0]!;
    const used = first.permits > 1 ? children.reduce((sum, c) => sum + weightOf(c.access), 0) : 1;
    return mayJoin(first, used, access);
  }

  /** Tells the waiters above, if all that keeps this frame from leaving may be a handle. */
  private announceHandle(): void {
    const { parent } = this;
    if (!parent || !isKeptByHandle(this)) return;
    for (const waiter of parent.nestedWaiters) enforceWait(waiter);
    parent.announceHandle();
  }
}

function hasNoWork(frame: Frame): boolean {
  return frame.open ? frame.call.manual : frame.children.every(hasNoWork);
}

function isKeptByHandle(frame: Frame): boolean {
  return frame.open ? frame.call.manual : frame.children.some(isKeptByHandle);
}

/** A handle from `acquire` may be in the waiter's own hands, where no cycle can be seen. */
function enforceWait({ call, parent, suspension }: NestedWaiter): void {
  suspension.limit(call.deadline, () => suspension.fail(call.timedOut(parent.key)));
}
