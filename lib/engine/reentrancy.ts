import type { Access } from '../contract/store.js';
import type { Call } from './call.js';
import { currentHandles, currentScope, outerScope } from './context.js';
import type { Entry, Turn } from './entry.js';
import type { Handle } from './handle.js';

/** The calling context's innermost entry on `key`, in the call's own app and store. */
export function findEntry({ link }: Call, key: string): Entry | undefined {
  for (let scope = currentScope(); scope; scope = outerScope(scope)) {
    const { call, entries } = scope.handle;
    if (call.link !== link) continue;
    const index = call.keys.indexOf(key);
    if (index >= 0) return entries[index];
  }
  return undefined;
}

/** Enters the key that `parent` holds, unless a sibling has its turn. */
export function tryReenter(handle: Handle, parent: Entry): boolean {
  const { call } = handle;
  const { key } = parent;
  const outer = parent.handle.call.settings;
  if (!covers(outer, call.settings)) {
    const problem = `cannot be taken as ${nameOf(call.settings)} inside ${nameOf(outer)} on its key`;
    throw call.misused(key, problem);
  }
  if (parent.hold.degraded && call.settings.onStoreDown !== 'local') {
    throw call.unavailable(key, 'its key is held only within this process, as the store was down');
  }
  return parent.tryAdmit(handle);
}

function covers(outer: Access, inner: Access): boolean {
  const exclusive = outer.mode === 'write' && outer.permits === 1;
  return exclusive || (outer.mode === inner.mode && outer.permits === inner.permits);
}

function nameOf({ mode, permits }: Access): string {
  return permits > 1 ? `a semaphore of ${permits} permits` : `a ${mode} lock`;
}

/** Enters the key that `parent` holds, after the siblings that came first. */
export async function reenter(handle: Handle, parent: Entry): Promise<void> {
  if (tryReenter(handle, parent)) return;
  const { call } = handle;
  const { key } = parent;
  if (!parent.hold.held) throw call.lost(key, 'before its work began');

  // None of these can end before the turn comes.
  const dependents = [handle, ...currentHandles()];
  if (waitsFor(parent, dependents, new Set())) {
    const problem = 'would deadlock: nested calls that run side by side are waiting for each other';
    throw call.misused(key, problem);
  }
  // A handle from acquire() may be in this very caller's hands, where no cycle can be seen.
  const behindHandle = parent.children?.some((child) => child.handle.call.manual);

  let turn!: Turn;
  try {
    await call.suspend<void>(
      (resume) => {
        turn = { parent, handle, resume };
        for (const dependent of dependents) (dependent.awaitedTurns ??= new Set()).add(turn);
        return parent.enqueue(turn);
      },
      behindHandle ? call.busyTimeout(key) : undefined,
    );
  } finally {
    for (const dependent of dependents) dependent.awaitedTurns?.delete(turn);
  }
}

/** Whether the calls now inside `parent` cannot end before one of `dependents` does. */
function waitsFor(parent: Entry, dependents: Handle[], visited: Set<Entry>): boolean {
  if (visited.has(parent)) return false;
  visited.add(parent);
  return (parent.children ?? []).some((child) => {
    const { handle } = child;
    if (!handle.open) return waitsFor(child, dependents, visited);
    if (dependents.includes(handle)) return true;
    return [...(handle.awaitedTurns ?? [])].some(
      (turn) => turn.parent.isWaiting(turn) && waitsFor(turn.parent, dependents, visited),
    );
  });
}
