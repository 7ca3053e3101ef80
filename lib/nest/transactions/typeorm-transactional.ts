// The package is never imported, which would make it a dependency of every app and bundle.
import { isProxy } from 'node:util/types';
import { transactInScope } from './transaction-scope.js';
import { MARK, findContextOf, sourceOf } from './typeorm-context.js';
import type { DataSource } from './typeorm-context.js';

const ENTRY_FILE = /[\\/]typeorm-transactional[\\/]dist[\\/]index\.js$/;

interface EntityManager {
  dataSource?: DataSource;
  /** Its name before TypeORM 1. */
  connection?: DataSource;
  transaction: (this: EntityManager, ...args: unknown[]) => unknown;
}

const scoped = new WeakSet<object>();

/** Makes each transaction a scope, if the provider is a DataSource of `typeorm-transactional`. */
export function scopeDataSourceTransactions(instance: object): void {
  // A proxy provider may throw when it is touched outside a request.
  if (isProxy(instance) || !Object.hasOwn(instance, MARK)) return;
  const { manager } = instance as { manager: EntityManager };
  scopeTransactionsOf(Object.getPrototypeOf(manager) as EntityManager);
}

/** Does the same where the process has loaded the package, for a DataSource that Nest never sees. */
export function scopeLoadedTypeorm(): void {
  // Not imported, since webpack replaces an imported `createRequire` with its own.
  const { cache } = process.getBuiltinModule('node:module').createRequire(process.execPath);
  for (const file of Object.keys(cache)) {
    if (!ENTRY_FILE.test(file)) continue;
    const typeorm = cache[file]!.require('typeorm') as {
      EntityManager: { prototype: EntityManager };
    };
    findContextOf(cache[file]!);
    scopeTransactionsOf(typeorm.EntityManager.prototype);
  }
}

/** On the prototype, since the package replaces a DataSource's own method whenever it is added. */
function scopeTransactionsOf(prototype: EntityManager): void {
  // The managers of SQL.js and MongoDB inherit the method.
  while (!Object.hasOwn(prototype, 'transaction')) {
    prototype = Object.getPrototypeOf(prototype) as EntityManager;
  }
  if (scoped.has(prototype)) return;
  scoped.add(prototype);
  const { transaction } = prototype;
  prototype.transaction = function (...args) {
    const body = args.find((arg) => typeof arg === 'function') as (() => unknown) | undefined;
    const dataSource = this.dataSource ?? this.connection!;
    if (!body || !(MARK in dataSource)) return transaction.apply(this, args);
    return transactInScope(sourceOf(dataSource), body, (checked) =>
      transaction.apply(
        this,
        args.map((arg) => (arg === body ? checked : arg)),
      ),
    );
  };
}
