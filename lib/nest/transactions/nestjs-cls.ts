import { transactInScope } from './transaction-scope.js';

/** What an adapter of `@nestjs-cls/transactional` gives. Every new transaction goes through it. */
interface AdapterOptions {
  wrapWithTransaction: (options: unknown, body: () => unknown, ...rest: unknown[]) => unknown;
}

const scoped = new WeakSet<object>();

/**
 * Makes each transaction a scope, if the provider holds an adapter's options. It is known by its
 * token, since an import would make the package a dependency of every app and bundle.
 */
export function scopeClsTransactions(token: unknown, instance: object): void {
  if (typeof token !== 'symbol' || token.description !== 'TRANSACTIONAL_OPTIONS') return;
  const adapter = instance as AdapterOptions;
  const { wrapWithTransaction } = adapter;
  if (typeof wrapWithTransaction !== 'function' || scoped.has(adapter)) return;
  scoped.add(adapter);
  adapter.wrapWithTransaction = (options, body, ...rest) =>
    transactInScope(body, (checked) =>
      wrapWithTransaction.call(adapter, options, checked, ...rest),
    );
}
