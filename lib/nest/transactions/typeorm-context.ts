// Where typeorm-transactional keeps the current transaction. It exports no way to change that.
import { AsyncLocalStorage } from 'node:async_hooks';
import { asTransactional } from '../../engine/ownership/event-transactions.js';
import type { TransactionSource } from '../../engine/ownership/event-transactions.js';
import { around } from '../integrations/patch.js';

/** The property that `addTransactionalDataSource` sets on a DataSource, to its name. */
export const MARK = '@transactional/data-source';

export interface DataSource {
  readonly [MARK]?: string;
  transaction(body: (manager: unknown) => Promise<unknown>): Promise<unknown>;
}

interface Driver {
  /** A namespace of cls-hooked, or else an `AsyncLocalStorage`. */
  readonly context: unknown;
  readonly active: boolean;
  get(key: string): unknown;
  set(key: string, value: unknown): void;
  /** Every `@Transactional` call goes through it. */
  run: (work: () => unknown) => unknown;
}

interface Internals {
  getTransactionalContext(): Driver;
}

let internals: Internals | undefined;
const sources = new WeakMap<DataSource, TransactionSource>();

export function findContextOf(entry: NodeJS.Module): void {
  internals = entry.require('./common') as Internals;
}

/** Gives nothing in a bundle, where the package's context is out of reach. */
export function sourceOf(dataSource: DataSource): TransactionSource | undefined {
  if (internals && !sources.has(dataSource)) {
    sources.set(dataSource, createSource(dataSource, internals.getTransactionalContext()));
  }
  return sources.get(dataSource);
}

function createSource(dataSource: DataSource, driver: Driver): TransactionSource {
  const key = `${MARK}/${dataSource[MARK]}`;
  const source: TransactionSource = {
    current: () => driver.active && driver.get(key),
    runWith: (manager, work) =>
      fork(driver, () => {
        driver.set(key, manager ?? null);
        return work();
      }),
    transact: (body) => dataSource.transaction(body),
  };
  around(driver, 'run', (proceed) => asTransactional(source, proceed));
  return source;
}

function fork(driver: Driver, work: () => unknown): unknown {
  const { context } = driver;
  if (!(context instanceof AsyncLocalStorage)) return driver.run(work);
  // This driver's `run` keeps one store for a whole call tree, so the sender would see the change.
  const store = context.getStore() as { storage?: Map<string, unknown> } | undefined;
  if (!store) return work();
  const copy = { storage: new Map(store.storage), layers: [] };
  return context.run(Object.assign(Object.create(store) as object, copy), work);
}
