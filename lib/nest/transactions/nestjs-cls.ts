import { asTransactional } from '../../engine/ownership/event-transactions.js';
import type { TransactionSource } from '../../engine/ownership/event-transactions.js';
import { withMembers } from '../integrations/discovery.js';
import { transactInScope } from './transaction-scope.js';

/** What an adapter of `@nestjs-cls/transactional` gives. Every new transaction goes through it. */
interface AdapterOptions {
  wrapWithTransaction: (options: unknown, body: () => unknown, ...rest: unknown[]) => unknown;
}

interface TransactionHost {
  readonly _options: AdapterOptions;
  readonly cls: { run(options: { ifNested: 'inherit' }, work: () => unknown): unknown };
  readonly tx: unknown;
  withTransaction: (this: TransactionHost, ...args: unknown[]) => Promise<unknown>;
  isTransactionActive(): boolean;
  setTxInstance(transaction: unknown): void;
}

const scoped = new WeakSet<object>();
const sources = new WeakMap<AdapterOptions, TransactionSource>();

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
    transactInScope(sources.get(adapter), body, (checked) =>
      wrapWithTransaction.call(adapter, options, checked, ...rest),
    );
}

/** Watches each `@Transactional` call, if the provider is a `TransactionHost`, even an unfinished one. */
export function watchClsHost(instance: object): void {
  const [host] = withMembers<TransactionHost>([instance], 'withTransaction', 'setTxInstance');
  const prototype = host && (Object.getPrototypeOf(host) as TransactionHost);
  if (!prototype || scoped.has(prototype)) return;
  scoped.add(prototype);
  const { withTransaction } = prototype;
  prototype.withTransaction = function (...args) {
    if (!sources.has(this._options)) sources.set(this._options, sourceOf(this));
    const join = () => withTransaction.apply(this, args);
    return asTransactional(sources.get(this._options)!, join) as Promise<unknown>;
  };
}

function sourceOf(host: TransactionHost): TransactionSource {
  return {
    current: () => host.isTransactionActive() && host.tx,
    runWith: (transaction, work) =>
      host.cls.run({ ifNested: 'inherit' }, () => {
        host.setTxInstance(transaction);
        return work();
      }),
    transact: (body) => host.withTransaction('REQUIRES_NEW', () => body(host.tx)),
  };
}
