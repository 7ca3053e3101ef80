import type { Answer, LockStore, StoreConnection, StoreContext } from '../contract/store.js';
import { portableRecipeOf } from '../engine/thread/renewal-thread.js';

/** `memory`, less what `real` cannot do. */
export function limitedLike(real: LockStore, memory: LockStore): LockStore {
  const { kind, capabilities, tokenOffset } = real;
  // A store in the process takes `renew: 'thread'` with no thread, and any other needs a recipe.
  const inProcess = capabilities.inProcess || canRenewInThread(real);
  const limit = <T extends Answer>(answer: T): T =>
    capabilities.fencing ? answer : { ...answer, token: undefined };

  const connect = (context: StoreContext): StoreConnection => {
    const { listener } = context;
    const connection = memory.connect({
      ...context,
      listener: {
        ...listener,
        granted: (id, grant, since) => listener.granted(id, limit(grant), since),
      },
    });
    const acquire: StoreConnection['acquire'] = (claim) => connection.acquire(claim).then(limit);
    // Deadlocks are found only in a queue.
    return { ...connection, acquire, ...(!capabilities.fifo && { annotate: undefined }) };
  };
  return {
    kind,
    tokenOffset,
    capabilities: { ...capabilities, inProcess, sessionBound: false },
    connect,
  };
}

function canRenewInThread(store: LockStore): boolean {
  try {
    return Boolean(portableRecipeOf(store));
  } catch {
    return false;
  }
}
