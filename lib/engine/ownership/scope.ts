import type { Access } from '../../contract/store.js';
import { Deferred } from '../../core/deferred.js';
import type { LockLostError } from '../../core/errors.js';
import type { Call, Delegate } from '../call.js';
import { allHeld } from '../lease/verdict.js';
import type { Verdict } from '../lease/verdict.js';
import type { StoreSession } from '../transport/store-session.js';
import { currentCancellation, currentContext, ownersOf, runAs } from './context.js';
import type { Frame, NestedWaiter, Owner } from './frame.js';

export interface Transition extends Delegate {
  readonly ended: Promise<void>;
}

/**
 * Keeps the locks of the calls inside it until it ends. It owns a frame on each of their keys, and
 * they enter that frame as nested calls do.
 */
export class Scope implements Owner {
  open = true;
  awaited: Set<NestedWaiter> | undefined;
  private readonly kept = new Map<string, Frame>();
  /** The keys that some call is taking or giving back for the scope. */
  private readonly transitions = new Map<string, Transition>();
  private lost: Frame[] | undefined;

  /** @param marker With it, the scope keeps only the calls whose `keptBy` it is. */
  constructor(readonly marker?: object) {}

  get frames(): Iterable<Frame> {
    return this.kept.values();
  }

  keeps(call: Call, { permits }: Access): boolean {
    return this.marker ? call.keptBy === this.marker : !call.manual && permits === 1;
  }

  frameOn(session: StoreSession, key: string): Frame | undefined {
    const frame = lookUp(this.kept, session, key);
    return frame?.open ? frame : undefined;
  }

  transitionOf(session: StoreSession, key: string): Transition | undefined {
    return lookUp(this.transitions, session, key);
  }

  /** Holds back the scope's other calls on the key. Returns a function that lets them go on. */
  beginTransition(call: Call, key: string): () => void {
    const { session } = call;
    const ended = new Deferred<void>();
    const name = slot(session, key);
    this.transitions.set(name, { asker: call, ended: ended.promise });
    return () => {
      this.transitions.delete(name);
      ended.resolve();
    };
  }

  keep(frame: Frame): void {
    // The call has outlived the scope, so its key lasts as long as the call does.
    if (this.open) this.kept.set(slot(frame.call.session, frame.key), frame);
    else void frame.exit();
  }

  async giveBack(frame: Frame): Promise<boolean> {
    const held = await frame.exit();
    if (!held) frame.onLost('revoked');
    return held;
  }

  onLost(frame: Frame): void {
    // A frame that is not kept yet belongs to a call whose work has not run.
    if (lookUp(this.kept, frame.call.session, frame.key) === frame) (this.lost ??= []).push(frame);
  }

  close(): Verdict {
    this.open = false;
    return allHeld([...this.frames].map((frame) => this.giveBack(frame)));
  }

  lossError(when: string, result?: unknown): LockLostError | undefined {
    const lost = this.lost?.find(({ wasUnused }) => !wasUnused);
    return lost?.call.lost(lost.key, when, result);
  }
}

function slot(session: StoreSession, key: string): string {
  return session.id + key;
}

/** Most scopes take one lock, and an empty map needs no name to be built and hashed. */
function lookUp<T>(slots: Map<string, T>, session: StoreSession, key: string): T | undefined {
  return slots.size > 0 ? slots.get(slot(session, key)) : undefined;
}

/** Keeps every read or write lock that `withLock` or a decorator takes inside `work` until it settles. */
export function runInScope<T>(work: () => T): Promise<Awaited<T>> {
  return runWithin(new Scope(), work);
}

/** Like `runInScope`, for only those calls whose `keptBy` is `marker`, whatever their kind. */
export function keepUntilSettled<T>(marker: object, work: () => T): Promise<Awaited<T>> {
  return runWithin(new Scope(marker), work);
}

async function runWithin<T>(scope: Scope, work: () => T): Promise<Awaited<T>> {
  let result: Awaited<T>;
  try {
    result = await runAs(scope, () => work(), undefined, currentCancellation());
  } finally {
    await scope.close();
  }
  const loss = scope.lossError('before its scope ended', result);
  if (loss) throw loss;
  return result;
}

/** Throws if a lock that the calling context holds or keeps is known to be lost. */
export function throwIfLockLost(): void {
  const when = 'before its transaction committed';
  for (const owner of ownersOf(currentContext())) {
    const lost = [...owner.frames].find(({ open, hold }) => open && !hold.held);
    if (lost) throw lost.call.lost(lost.key, when);
    const earlier = owner instanceof Scope && owner.lossError(when);
    if (earlier) throw earlier;
  }
}
