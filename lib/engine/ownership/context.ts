import type { AsyncLocalStorage } from 'node:async_hooks';
import { storage } from '../detach.js';
import type { Owner } from './frame.js';

/** The handles and scopes that an async call chain is inside, innermost first. */
export class Context {
  outer = currentContext();

  /** @param cancellation Cancels the waits of calls that hold no lock. */
  constructor(
    readonly owner: Owner,
    readonly cancellation: AbortSignal | undefined,
  ) {}
}

const contexts = storage as AsyncLocalStorage<Context | undefined>;

/** Stands in a context that only carries a cancellation. */
const NOBODY: Owner = {
  open: false,
  frames: [],
  awaited: undefined,
  frameOn: () => undefined,
  onLost: () => undefined,
};

/** The innermost context whose owner is still open. Work that outlives an owner skips it. */
export function currentContext(): Context | undefined {
  return firstOpen(contexts.getStore());
}

export function outerContext(context: Context): Context | undefined {
  // Cutting out finished owners keeps a chain of unawaited calls from growing for ever.
  return (context.outer = firstOpen(context.outer));
}

function firstOpen(context: Context | undefined): Context | undefined {
  while (context && !context.owner.open) context = context.outer;
  return context;
}

/** The open owners from `context` outwards. */
export function ownersOf(context: Context | undefined): Owner[] {
  const owners = [];
  for (let next = firstOpen(context); next; next = outerContext(next)) owners.push(next.owner);
  return owners;
}

/** Whether the calling chain holds any lock. */
export function holdsAnything(context: Context | undefined): boolean {
  // No copy of the frames: a scope may keep thousands, and each call in it asks.
  for (const { frames } of ownersOf(context)) for (const { open } of frames) if (open) return true;
  return false;
}

export function runAs<T, Argument>(
  owner: Owner,
  work: (argument: Argument) => T,
  argument: Argument,
  cancellation?: AbortSignal,
): Promise<Awaited<T>> {
  return contexts.run(new Context(owner, cancellation), start, work, argument);
}

/** A lazy thenable does its work in `then`, which must be called inside the context too. */
function start<T, Argument>(work: (argument: Argument) => T, argument: Argument) {
  return Promise.resolve(work(argument));
}

/** Calls made inside `work` that still wait, and hold no lock, give up when `signal` aborts. */
export function withCancellation<T>(signal: AbortSignal, work: () => T): T {
  return contexts.run(new Context(NOBODY, signal), work);
}

export function currentCancellation(): AbortSignal | undefined {
  return contexts.getStore()?.cancellation;
}
