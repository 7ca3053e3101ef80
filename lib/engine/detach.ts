import { AsyncLocalStorage } from 'node:async_hooks';

/** Carries what an async call chain owns. Only `ownership/context.ts` looks inside. */
export const storage = new AsyncLocalStorage<object | undefined>();

/** Runs `work` owning no lock, and outside any scope. */
export function detach<T>(work: () => T): T {
  return storage.run(undefined, work);
}
