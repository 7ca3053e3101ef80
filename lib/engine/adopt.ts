import { LockLostError, LockStoreError } from '../core/errors.js';
import { checkOptionNames, invalid } from '../core/validation.js';
import type { Call } from './call.js';
import type { LockEngine } from './engine.js';
import { BUILT_IN_SETTINGS, cannotHonour, checkNote, fitToStore } from './options.js';
import type { LockOptions } from './options.js';
import type { Handle } from './ownership/handle.js';
import { termsOf, voidTicket } from './ticket.js';

const OPTION_NAMES = ['ttl', 'renew', 'maxHold', 'note', 'name'] as const;

export type AdoptOptions = Pick<LockOptions, (typeof OPTION_NAMES)[number]>;

/** Takes over the lock that `transfer` left to `ticket`. */
export async function adopt(
  engine: LockEngine,
  ticket: string,
  options: AdoptOptions,
): Promise<Handle> {
  const call = callFor(engine, ticket, options);
  try {
    return await engine.acquire(call);
  } catch (error) {
    if (call.keys.length === 1) throw error;
    const freeing = freeTheRest(call, ticket, error);
    call.session.finishBeforeClose(freeing);
    // Callers of a store that is down have waited long enough.
    if (error instanceof LockLostError) await freeing;
    throw error;
  }
}

function callFor(engine: LockEngine, ticket: string, options: AdoptOptions): Call {
  checkOptionNames('adopt', options, OPTION_NAMES);
  if (typeof ticket !== 'string') throw invalid('ticket', 'the text that transfer() gave', ticket);
  // A label from the ticket's keys would let a forger fill the metrics with labels.
  const { ttl, renew, maxHold, name = 'adopt' } = engine.withDefaults('acquire', options);
  const { note } = options;
  const { keys, plan } = orNeverIssued(() => {
    const { store, keys, permits, weight } = termsOf(ticket);
    const terms = { store, permits, weight, wait: 0, reentrant: false };
    return { keys, plan: engine.plan('acquire', terms, BUILT_IN_SETTINGS) };
  });

  const { store } = plan.session;
  const settings = fitToStore({ ...plan.settings, ttl, renew, maxHold, name }, store);
  if (!store.capabilities.tickets) throw cannotHonour(store.kind, 'adopt');
  if (note !== undefined) checkNote(note, store);
  return orNeverIssued(() => engine.createCall({ ...plan, settings }, keys, { ticket, note }));
}

/** A ticket may come from a browser, so whatever is wrong with it, it was never issued. */
function orNeverIssued<T>(read: () => T): T {
  try {
    return read();
  } catch {
    throw new LockLostError('The lock ticket was never issued');
  }
}

/**
 * A ticket that lacks one of its keys is of no use, and must not keep the others. Keys are adopted in
 * order, so the first decides between rivals, and its winner holds it while taking the rest.
 */
async function freeTheRest(call: Call, ticket: string, error: unknown): Promise<void> {
  if (!(error instanceof LockLostError || error instanceof LockStoreError)) return;
  const { session } = call;
  const [first, ...rest] = call.keys as [string, ...string[]];
  if (error.key === first) {
    if (error instanceof LockStoreError) return;
    const state = await session.ask((store) => store.inspect(first), first).catch(() => undefined);
    if (state?.holders.length !== 0) return;
  }
  await voidTicket(
    session,
    ticket,
    rest.map((key) => ({ ...call.accessTo(key), key })),
  );
}
