// Where typeorm-transactional keeps the current transaction. It exports no way to change that.
import type { AsyncLocalStorage } from 'node:async_hooks';
import { asTransactional } from '../../engine/ownership/event-transactions.js';
import type { TransactionSource } from '../../engine/ownership/event-transactions.js';
import { around } from '../integrations/patch.js';

/** The property that `addTransactionalDataSource` sets on a DataSource, to its name. */
export const MARK = '@transactional/data-source';

export interface DataSource {
  readonly [MARK]?: string;
  transaction(body: (manager: unknown) => Promise<unknown>): Promise<unknown>;
}

interface Context {
  readonly active: unknown;
  get(key: string): unknown;
  set(key: string, value: unknown): void;
}

type Run = (work: () => unknown) => unknown;

/** The namespace of cls-hooked, which the package uses by default. */
interface Namespace extends Context {
  /** Every `@Transactional` call goes through it. */
  runAndReturn: Run;
}

/** The package's other storage driver, and likewise its `run`. */
interface Driver extends Context {
  readonly context: AsyncLocalStorage<{ storage?: Map<string, unknown> }>;
  run: Run;
}

interface Internals {
  getTransactionalContext(): Driver;
}

const NAMESPACE = '@transactional/namespace';

let internals: Internals | undefined;
const sources = new WeakMap<DataSource, TransactionSource | undefined>();

export function findContextOf(entry: NodeJS.Module): void {
  internals = entry.require('./common') as Internals;
}

/** Gives nothing in a bundle that does not use cls-hooked, where the context is out of reach. */
export function sourceOf(dataSource: DataSource): TransactionSource | undefined {
  if (!sources.has(dataSource)) sources.set(dataSource, findSource(dataSource));
  return sources.get(dataSource);
}

function findSource(dataSource: DataSource): TransactionSource | undefined {
  const namespace = (process as { namespaces?: Record<string, Namespace> }).namespaces?.[NAMESPACE];
  if (namespace) {
    const source = createSource(dataSource, namespace, (work) => namespace.runAndReturn(work));
    around(namespace, 'runAndReturn', (proceed) => asTransactional(source, proceed));
    return source;
  }
  const driver = internals?.getTransactionalContext();
  if (!driver) return undefined;
  const source = createSource(dataSource, driver, (work) => forkStore(driver, work));
  around(driver, 'run', (proceed) => asTransactional(source, proceed));
  return source;
}

function createSource(dataSource: DataSource, context: Context, fork: Run): TransactionSource {
  const key = `${MARK}/${dataSource[MARK]}`;
  return {
    current: () => context.active && context.get(key),
    runWith: (manager, work) =>
      fork(() => {
        context.set(key, manager ?? null);
        return work();
      }),
    transact: (body) => dataSource.transaction(body),
  };
}

/** The driver's own `run` keeps one store for a whole call tree, so the sender would see a change. */
function forkStore({ context }: Driver, work: () => unknown): unknown {
  const store = context.getStore();
  if (!store) return work();
  const copy = { storage: new Map(store.storage), layers: [] };
  return context.run(Object.assign(Object.create(store) as object, copy), work);
}
