import { LockLostError } from '../core/errors.js';
import { checkOptionNames, invalid } from '../core/validation.js';
import type { Call } from './call.js';
import type { LockEngine } from './engine.js';
import { BUILT_IN_SETTINGS, fitToStore } from './options.js';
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
  const { ttl, renew, maxHold, name } = engine.withDefaults('acquire', options);
  const call = callFor(engine, ticket);
  const { store } = call.session;
  const { kind, capabilities } = store;
  if (!capabilities.tickets)
    throw call.misused(call.keys[0]!, `cannot be adopted: the ${kind} store has no tickets`);
  const keys = call.keys.map((key) => ({ key, mode: call.accessTo(key).mode }));
  const settings = fitToStore({ ...call.settings, ttl, renew, maxHold, name }, store);
  return engine.acquire(
    engine.createCall({ ...call.plan, settings }, keys, { ticket, note: options.note }),
  );
}

/** A ticket may come from a browser, so whatever is wrong with it, it was never issued. */
function callFor(engine: LockEngine, ticket: string): Call {
  try {
    const { store, keys, permits, weight } = termsOf(ticket);
    const options = { store, permits, weight, wait: 0, reentrant: false };
    return engine.createCall(engine.plan('acquire', options, BUILT_IN_SETTINGS), keys);
  } catch {
    throw new LockLostError('The lock ticket was never issued');
  }
}
