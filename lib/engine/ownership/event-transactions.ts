// An event's handler is a new owner of locks, yet it inherits its sender's database transaction.
// Locked work cannot use that one: its lock would be free before the commit, or else be granted
// only after it. Work that takes no lock stays where its transaction package has put it.
import { AsyncLocalStorage } from 'node:async_hooks';
import { Deferred } from '../../core/deferred.js';
import { runInScope } from './scope.js';

/** One connection of a package that keeps the current transaction in the async context. */
export interface TransactionSource {
  current(): unknown;
  /** Runs `work` with another current transaction, or with none. */
  runWith(transaction: unknown, work: () => unknown): unknown;
  /** Commits unless `body` fails. */
  transact(body: (transaction: unknown) => Promise<unknown>): Promise<unknown>;
}

/** Whose the current transaction is. A `HandlerTransaction` stands in for the sender's. */
type Origin = 'own' | 'sender' | HandlerTransaction;

const origins = new AsyncLocalStorage<Map<TransactionSource, Origin> | undefined>();

function runWithOrigin<T>(source: TransactionSource, origin: Origin, work: () => T): T {
  return origins.run(new Map(origins.getStore()).set(source, origin), work);
}

/** Runs `transact`, which begins a new transaction. */
export function asOwnTransaction<T>(source: TransactionSource, transact: () => T): T {
  return runWithOrigin(source, 'own', transact);
}

/** Runs `send`, which starts handlers that nobody awaits. */
export function asEventSender<T>(send: () => T): T {
  const sources = origins.getStore()?.keys();
  if (!sources) return send();
  return origins.run(new Map(Array.from(sources, (source) => [source, 'sender'])), send);
}

/** Runs `join`, which is a `@Transactional` call that may join the current transaction. */
export function asTransactional(source: TransactionSource, join: () => unknown): unknown {
  if (origins.getStore()?.get(source) !== 'sender' || !source.current()) return join();
  const transaction = new HandlerTransaction(source);
  return runInScope(() => transaction.endAfter(() => runWithOrigin(source, transaction, join)));
}

/** Gives locked work that stays out of the transactions which its caller has from an event's sender. */
export function outsideSendersTransactions<Argument>(
  work: (argument: Argument) => unknown,
): (argument: Argument) => unknown {
  const inherited = origins.getStore();
  if (!inherited) return work;
  for (const [source, origin] of inherited) {
    if (origin === 'own') continue;
    const inner = work;
    // Asked now, since the sender's transaction may end while the call waits.
    const standIn = origin !== 'sender' && origin.isWanted ? origin : undefined;
    work = async (argument) => {
      const transaction = await standIn?.begin();
      return asOwnTransaction(source, () => source.runWith(transaction, () => inner(argument)));
    };
  }
  return work;
}

/** The transaction of a `@Transactional` handler's locked calls. It begins with the first of them. */
class HandlerTransaction {
  private readonly handled = new Deferred<unknown>();
  private begun: Promise<unknown> | undefined;
  private committed: Promise<unknown> | undefined;
  private isOver = false;

  constructor(private readonly source: TransactionSource) {}

  /** Not where the handler has opted out of transactions. */
  get isWanted(): boolean {
    return Boolean(this.begun ?? this.source.current());
  }

  begin(): Promise<unknown> | undefined {
    if (this.isOver) return undefined;
    return (this.begun ??= new Promise((resolve, reject) => {
      this.committed = this.source.transact((transaction) => {
        resolve(transaction);
        return this.handled.promise;
      });
      this.committed.catch(reject);
    }));
  }

  async endAfter(handler: () => unknown): Promise<unknown> {
    const outcome = new Promise((resolve) => resolve(handler()));
    await outcome.catch(() => {});
    this.isOver = true;
    // A failure to begin has already reached the locked call.
    const hasBegun = await this.begun?.then(
      () => true,
      () => false,
    );
    if (!hasBegun) return outcome;
    this.handled.resolve(outcome);
    return this.committed;
  }
}
