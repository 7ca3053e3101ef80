import { storage } from '../../engine/detach.js';
import { withMembers } from './discovery.js';
import { advised, around } from './patch.js';
import type { AnyFunction } from './patch.js';

type TakesCallbacks = (...args: unknown[]) => unknown;

/** The queue of p-queue. */
interface Queue {
  add: TakesCallbacks;
  sizeBy: AnyFunction;
}

/** The `Client` of pg. */
interface Client {
  query: TakesCallbacks;
  escapeLiteral: AnyFunction;
}

/** The `Pool` of pg, whose `query` goes through `connect` and a client's `query`. */
interface Pool {
  connect: TakesCallbacks;
  newClient: AnyFunction;
  on(event: 'acquire', listener: (client: Client) => void): void;
}

const bound = new WeakSet<object>();

/**
 * p-queue and pg run one caller's callback in another's context, where it would enter a stranger's
 * lock. This gives each callback the locks of the call that passed it, and changes no other context.
 */
export function bindSharedQueues(objects: readonly object[]): void {
  const bindClient = (client: Client) => bindCallbacks(client, 'query');
  for (const queue of withMembers<Queue>(objects, 'add', 'sizeBy')) bindCallbacks(queue, 'add');
  withMembers<Client>(objects, 'query', 'escapeLiteral').forEach(bindClient);
  for (const pool of withMembers<Pool>(objects, 'connect', 'newClient')) {
    if (bindCallbacks(pool, 'connect')) pool.on('acquire', bindClient);
  }
}

/** Returns `false` if it was done before. */
function bindCallbacks<Name extends string>(target: Record<Name, TakesCallbacks>, name: Name) {
  if (bound.has(target)) return false;
  bound.add(target);
  around(target as Record<string, TakesCallbacks>, name as string, (proceed, args) =>
    proceed(args.map(inCallersContext)),
  );
  return true;
}

function inCallersContext(argument: unknown): unknown {
  if (typeof argument !== 'function') return argument;
  const context = storage.getStore();
  return advised(argument as AnyFunction, (proceed) => storage.run(context, proceed));
}
