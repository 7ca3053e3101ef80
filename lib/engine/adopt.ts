import { LockLostError } from '../core/errors.js';
import { checkOptionNames, invalid } from '../core/validation.js';
import type { Call } from './call.js';
import type { LockEngine } from './engine.js';
import { BUILT_IN_SETTINGS } from './options.js';
import type { LockOptions } from './options.js';
import type { Handle } from './ownership/handle.js';
import { termsOf } from './ticket.js';

const OPTION_NAMES = ['ttl', 'renew', 'maxHold', 'note', 'name'] as const;

export type AdoptOptions = Pick<LockOptions, (typeof OPTION_NAMES)[number]>;

/** Takes over the lock that `transfer` left to `ticket`. */
export async function adopt(
  engine: LockEngine,
  ticket: string,
  options: AdoptOptions,
): Promise<Handle> {
  checkOptionNames('adopt', options, OPTION_NAMES);
  if (typeof ticket !== 'string') throw invalid('ticket', 'the text that transfer() gave', ticket);
  const { ttl, renew, maxHold, name } = engine.plan('acquire', options).settings;
  const call = callFor(engine, ticket, { ttl, renew, maxHold, name });
  const { kind, capabilities } = call.session.store;
  if (!capabilities.tickets)
    throw call.misused(call.keys[0]!, `cannot be adopted: the ${kind} store has no tickets`);
  const keys = call.keys.map((key) => ({ key, mode: call.accessTo(key).mode }));
  return engine.acquire(engine.createCall(call.plan, keys, { ticket, note: options.note }));
}

/** A ticket may come from a browser, so whatever is wrong with it, it was never issued. */
function callFor(engine: LockEngine, ticket: string, lease: AdoptOptions): Call {
  try {
    const { store, keys, permits, weight } = termsOf(ticket);
    const options = { ...lease, store, permits, weight, wait: 0, reentrant: false };
    return engine.createCall(engine.plan('acquire', options, BUILT_IN_SETTINGS), keys);
  } catch {
    throw new LockLostError('The lock ticket was never issued');
  }
}
