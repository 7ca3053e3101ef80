import type { LockStore, StoreContext } from '../../../contract/store.js';
import { checkOptionNames, invalid } from '../../../core/validation.js';
import type { Duration } from '../../../core/validation.js';
import type { CasBackend } from './backend.js';
import { CasConnection } from './connection.js';
import { ALL_CAPABILITIES } from './key-state.js';
import { readGrace } from './recovery.js';

export type * from './backend.js';

export interface CasStoreOptions {
  /** Names the store in errors. */
  kind: string;
  /** Is called once for each app. It returns at once, even if the back end is down. */
  connect: (context: StoreContext) => CasBackend;
  /** How long a new or emptied back end keeps its keys for their earlier holders. Default 2 s. */
  restartGrace?: Duration;
  /** Added to every token, so that tokens keep growing after a change of store. */
  tokenOffset?: number;
}

/** Makes a store with FIFO order, fencing and every kind of lock from read and compare-and-set. */
export function casStore(options: CasStoreOptions): LockStore {
  checkOptionNames('casStore', options, ['kind', 'connect', 'restartGrace', 'tokenOffset']);
  const { kind, connect, tokenOffset } = options;
  if (typeof kind !== 'string' || kind === '') throw invalid('kind', 'a name', kind);
  if (typeof connect !== 'function') throw invalid('connect', 'a function', connect);
  const grace = readGrace(options.restartGrace);
  return {
    kind,
    tokenOffset,
    capabilities: ALL_CAPABILITIES,
    connect: (context) => new CasConnection(connect(context), context, grace),
  };
}
