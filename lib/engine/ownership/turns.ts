import { weightOf } from '../../contract/admission.js';
import type { Access } from '../../contract/store.js';
import type { Entrant, Frame, NestedWaiter, Owner } from './frame.js';

/** Whether a hold of `outer` is at least as strong as `inner`. */
export function covers(outer: Access, inner: Access): boolean {
  if (outer.mode === 'write' && outer.permits === 1) return true;
  const isAlike = outer.mode === inner.mode && outer.permits === inner.permits;
  return isAlike && weightOf(outer) >= weightOf(inner);
}

/** Enters `parent`, unless a sibling has its turn. */
export function tryReenter(entrant: Entrant, parent: Frame): Frame | undefined {
  const { call, access } = entrant;
  const { key } = parent;
  if (!covers(parent.access, access)) {
    const problem = `cannot be taken as ${nameOf(access)} inside ${nameOf(parent.access)} on its key`;
    throw call.misused(key, problem);
  }
  if (parent.hold.degraded && call.settings.onStoreDown !== 'local') {
    throw call.unavailable(key, 'its key is held only within this process, as the store was down');
  }
  return parent.tryAdmit(entrant);
}

function nameOf({ mode, permits, weight = 1 }: Access): string {
  if (permits === 1) return `a ${mode} lock`;
  return `a semaphore of ${permits} permits${weight > 1 ? ` with weight ${weight}` : ''}`;
}

/**
 * Enters `parent` after the siblings that came first.
 * @param dependents The owners that cannot end before the turn comes.
 */
export async function awaitTurn(
  entrant: Entrant,
  parent: Frame,
  dependents: readonly Owner[],
): Promise<Frame> {
  const { call } = entrant;
  const { key, hold } = parent;
  if (!hold.held && hold.check() === false) throw call.lost(key, 'before its work began');
  if (waitsFor(parent, dependents, new Set())) {
    const problem = 'would deadlock: nested calls that run side by side are waiting for each other';
    throw call.misused(key, problem);
  }

  let waiter!: NestedWaiter;
  try {
    return await call.suspend<Frame>((suspension) => {
      waiter = { ...entrant, parent, dependents, suspension };
      for (const dependent of dependents) (dependent.awaited ??= new Set()).add(waiter);
      return parent.enqueue(waiter);
    });
  } finally {
    for (const dependent of dependents) dependent.awaited?.delete(waiter);
  }
}

/** Fails the wait of a nested call that has to look for its frame again. */
export const START_OVER = new Error('The turn that it waits for cannot come');

/**
 * A scope can get its turn while other calls of its own are waiting, which may close a cycle. Those
 * behind it then start over, and either enter the scope's frame or are refused.
 */
export function restartStuckWaiters({ owner, parent }: Frame): void {
  if (!parent || !owner.awaited?.size) return;
  for (const { dependents, suspension } of [...parent.nestedWaiters]) {
    if (waitsFor(parent, dependents, new Set())) suspension.fail(START_OVER);
  }
}

/** Whether the frames now inside `parent` cannot end before one of `dependents` does. */
function waitsFor(parent: Frame, dependents: readonly Owner[], visited: Set<Frame>): boolean {
  if (visited.has(parent)) return false;
  visited.add(parent);
  return parent.children.some((child) => {
    if (!child.open) return waitsFor(child, dependents, visited);
    if (dependents.includes(child.owner)) return true;
    return [...(child.owner.awaited ?? [])].some(
      (next) => next.parent.isQueued(next) && waitsFor(next.parent, dependents, visited),
    );
  });
}
