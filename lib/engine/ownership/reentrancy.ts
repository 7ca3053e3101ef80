import { LockStoreError } from '../../core/errors.js';
import { EXCLUSIVE } from '../call.js';
import type { Call } from '../call.js';
import { outerContext, ownersOf } from './context.js';
import type { Context } from './context.js';
import type { Entrant, Frame, Owner } from './frame.js';
import type { Handle } from './handle.js';
import { Scope } from './scope.js';
import type { Transition } from './scope.js';
import { START_OVER, awaitTurn, covers, restartStuckWaiters, tryReenter } from './turns.js';

/** The innermost frame on `key` that the call may re-enter, in its own app and store. */
export function findFrame(call: Call, key: string, context?: Context): Frame | undefined {
  if (!call.settings.reentrant) return undefined;
  for (let next = context; next; next = outerContext(next)) {
    const frame = next.owner.frameOn(call.session, key);
    if (frame) return frame;
  }
  return undefined;
}

/** The common nested call: one key, held by a handle with no scope in between, and no sibling. */
export function tryReenterAtOnce(handle: Handle): boolean {
  const { call } = handle;
  const key = call.keys[0]!;
  if (call.keys.length > 1 || !call.settings.reentrant) return false;
  for (
    let next = handle.context;
    next && !(next.owner instanceof Scope);
    next = outerContext(next)
  ) {
    const parent = next.owner.frameOn(call.session, key);
    if (!parent) continue;
    const frame = tryReenter({ owner: handle, call, access: call.accessTo(key) }, parent);
    if (frame) handle.add(frame);
    return frame !== undefined;
  }
  return false;
}

/**
 * Gets a nested call its frame on one key: from the innermost owner that has the key, or else from
 * the store. Each scope on the way that keeps the call's locks gets a frame of its own in between.
 */
export class NestedEntry {
  private readonly call: Call;
  private hasWaitedAnew = false;

  /** @param takeRoot Takes the key from the store. */
  constructor(
    private readonly handle: Handle,
    private readonly key: string,
    private readonly takeRoot: (owner: Owner) => Promise<Frame>,
  ) {
    this.call = handle.call;
  }

  async enter(): Promise<Frame> {
    for (;;) {
      try {
        return await this.enterFrom(this.handle, this.handle.context);
      } catch (error) {
        if (error !== START_OVER) throw error;
      }
    }
  }

  private async enterFrom(owner: Owner, context: Context | undefined): Promise<Frame> {
    const { call, key } = this;
    for (let next = context; next; next = outerContext(next)) {
      if (next.owner instanceof Scope) {
        const frame = await this.enterScope(owner, next.owner, next);
        if (frame) return frame;
      } else if (call.settings.reentrant) {
        const parent = next.owner.frameOn(call.session, key);
        if (parent) return this.reenter(this.entrant(owner), parent);
      }
    }
    return this.takeRoot(owner);
  }

  /** Gives nothing if the scope neither has the key for this call nor is to keep it. */
  private async enterScope(owner: Owner, scope: Scope, at: Context): Promise<Frame | undefined> {
    const { call, key } = this;
    const { session } = call;
    const entrant = this.entrant(owner);
    // A wrapper that calls its method again must get the lock that is kept for it.
    const mayEnter = call.settings.reentrant || (call.keptBy && call.keptBy === scope.marker);
    while (scope.transitionOf(session, key)) {
      if (!mayEnter) return undefined;
      const transition = scope.transitionOf(session, key)!;
      // A stranger waits for the outer holder to end, which may be waiting for this call.
      const isStranger = !transition.asker.settings.reentrant;
      if (isStranger && findFrame(call, key, outerContext(at))) return undefined;
      await this.awaitSibling(transition).catch((error: unknown) => this.waitForFallback(error));
    }

    const kept = scope.frameOn(session, key);
    if (!scope.open || (kept && !mayEnter)) return undefined;
    if (kept && covers(kept.access, entrant.access)) return this.reenter(entrant, kept);
    const keeps = scope.keeps(call, entrant.access);
    if (!kept && !keeps) return undefined;

    const endTransition = scope.beginTransition(call, key);
    try {
      if (kept) await this.giveBack(scope, kept);
      if (!keeps) return undefined;
      const frame = await this.enterFrom(scope, outerContext(at));
      const child = frame.tryAdmit(entrant);
      scope.keep(frame);
      restartStuckWaiters(frame);
      return child;
    } finally {
      endTransition();
    }
  }

  /** A kept read lock cannot be upgraded, so it goes once the readers inside have finished. */
  private async giveBack(scope: Scope, kept: Frame): Promise<void> {
    const alone = { ...this.entrant(this.handle), access: EXCLUSIVE };
    void (kept.tryAdmit(alone) ?? (await awaitTurn(alone, kept, this.dependents()))).exit();
    if (!(await scope.giveBack(kept))) throw this.call.lost(this.key, 'before its work began');
  }

  /** Waits while another call of the scope takes the key. */
  private awaitSibling(transition: Transition): Promise<void> {
    const { call, key } = this;
    // Whoever waits for this call now waits for the sibling too.
    const passOn = () => transition.asker.awaiting?.begin();
    if (call.awaiting?.check(passOn) !== false) passOn();
    return call.suspend((wait) => {
      void transition.ended.then(() => wait.resume());
      call.limitBehind(transition, key, wait);
    });
  }

  /** A call that may fall back outlasts the store's failure once, as its sibling is about to. */
  private waitForFallback(error: unknown): void {
    const { call } = this;
    const mayFallBack = error instanceof LockStoreError && call.settings.onStoreDown === 'local';
    if (!mayFallBack || this.hasWaitedAnew) throw error;
    call.throwIfInterrupted();
    this.hasWaitedAnew = true;
    call.startDeadline(call.session.clock.now());
  }

  private reenter(entrant: Entrant, parent: Frame): Frame | Promise<Frame> {
    return tryReenter(entrant, parent) ?? awaitTurn(entrant, parent, this.dependents());
  }

  private entrant(owner: Owner): Entrant {
    return { owner, call: this.call, access: this.call.accessTo(this.key) };
  }

  private dependents(): Owner[] {
    return [this.handle, ...ownersOf(this.handle.context)];
  }
}
