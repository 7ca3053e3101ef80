import { asOwnTransaction } from '../../engine/ownership/event-transactions.js';
import type { TransactionSource } from '../../engine/ownership/event-transactions.js';
import { runInScope, throwIfLockLost } from '../../engine/ownership/scope.js';

type Body = (...args: unknown[]) => unknown;

/**
 * Runs a transaction as a scope, so that its locks outlast its commit.
 * @param transact Begins, runs the body that it is given, and commits unless that fails.
 */
export function transactInScope(
  source: TransactionSource | undefined,
  body: Body,
  transact: (body: Body) => unknown,
): Promise<unknown> {
  const checked: Body = (...args) => {
    const result = body(...args);
    // A synchronous driver, such as better-sqlite3, refuses a body that returns a promise.
    return isThenable(result) ? Promise.resolve(result).then(unlessLost) : unlessLost(result);
  };
  const run = () => runInScope(() => transact(checked));
  return source ? asOwnTransaction(source, run) : run();
}

function unlessLost(result: unknown): unknown {
  throwIfLockLost();
  return result;
}

/** The queries of Prisma and Drizzle are thenables that run only when awaited. */
function isThenable(value: unknown): boolean {
  return typeof (value as Partial<PromiseLike<unknown>> | undefined)?.then === 'function';
}
