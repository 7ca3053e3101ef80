import { runInScope, throwIfLockLost } from '../../engine/ownership/scope.js';

type Body = (...args: unknown[]) => unknown;

/**
 * Runs a transaction as a scope, so that its locks outlast its commit.
 * @param transact Begins, runs the body that it is given, and commits unless that fails.
 */
export function transactInScope(body: Body, transact: (body: Body) => unknown): Promise<unknown> {
  return runInScope(() =>
    transact((...args) => {
      const result = body(...args);
      // A synchronous driver, such as better-sqlite3, refuses a body that returns a promise.
      return isThenable(result) ? Promise.resolve(result).then(unlessLost) : unlessLost(result);
    }),
  );
}

function unlessLost(result: unknown): unknown {
  throwIfLockLost();
  return result;
}

/** The queries of Prisma and Drizzle are thenables that run only when awaited. */
function isThenable(value: unknown): boolean {
  return typeof (value as Partial<PromiseLike<unknown>> | undefined)?.then === 'function';
}
