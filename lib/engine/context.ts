import { AsyncLocalStorage } from 'node:async_hooks';
import { LockUsageError } from '../core/errors.js';
import type { Handle, LockHandle } from './handle.js';

/** The locks that an async call chain owns, innermost first. */
export interface Scope {
  readonly handle: Handle;
  outer: Scope | undefined;
}

const storage = new AsyncLocalStorage<Scope | undefined>();

/** The innermost scope whose lock has not been released. Work that outlives a holder skips it. */
export function currentScope(): Scope | undefined {
  return firstOpen(storage.getStore());
}

export function outerScope(scope: Scope): Scope | undefined {
  // Cutting out finished scopes keeps a chain of unawaited calls from growing for ever.
  return (scope.outer = firstOpen(scope.outer));
}

function firstOpen(scope: Scope | undefined): Scope | undefined {
  while (scope && !scope.handle.open) scope = scope.outer;
  return scope;
}

/** The open handles of the calling context, innermost first. */
export function currentHandles(): Handle[] {
  const handles = [];
  for (let scope = currentScope(); scope; scope = outerScope(scope)) handles.push(scope.handle);
  return handles;
}

export function runAs<T>(handle: Handle, work: (lock: LockHandle) => T): T {
  return storage.run({ handle, outer: currentScope() }, work, handle);
}

/** Runs `work` owning no lock. */
export function detach<T>(work: () => T): T {
  return storage.run(undefined, work);
}

/** The innermost live lock of the calling context, or the one on `key`. Throws outside one. */
export function currentLock(key?: string): LockHandle {
  const handle =
    key === undefined
      ? currentScope()?.handle
      : currentHandles().find(({ keys }) => keys.includes(key));
  if (handle) return handle;
  const missing = key === undefined ? 'a lock' : 'the lock on that key';
  throw new LockUsageError(`currentLock() was called outside ${missing}`, key);
}
