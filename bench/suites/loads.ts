import type { Load } from '../protocol.js';
import { byStore } from '../report/tables.js';
import { STORE_NAMES, STORES } from '../run/stores.js';
import { peersOf } from './peers.js';
import { callersOf, NO_SLOWER, type Comparison, type Suite } from './suite.js';

const LOADS: Record<string, Load> = {
  1: { keys: 'fresh', callers: 1 },
  16: { keys: 'fresh', callers: 16 },
  256: { keys: 'fresh', callers: 256 },
  4096: { keys: 'fresh', callers: 4096 },
  'long-keys': { keys: 'fresh', callers: 256, keyBytes: 1000 },
  zipf: { keys: 'zipf', callers: 256 },
};

function nameOf({ keys, callers, keyBytes }: Load): string {
  if (keyBytes) return '1,000-byte keys';
  return keys === 'zipf' ? 'Zipf keys' : callersOf(callers);
}

/** The `headline` and `inputs` suites have these loads on one Redis. */
const stores = STORE_NAMES.filter((store) => store !== 'redis');

const rows = stores.flatMap((store) =>
  Object.entries(LOADS).map(([id, load]): Comparison => {
    // verrou's key column is too short for long keys.
    const peers = peersOf(store, 'mutex')?.filter(
      (peer) => peer !== 'verrou-sql' || !load.keyBytes,
    );
    return {
      id: `loads-${store}-${id}`,
      title: `${STORES[store].label}, ${nameOf(load)}`,
      store,
      load,
      peers,
      targets: peers?.length && load.callers >= 16 ? [NO_SLOWER] : [],
      rounds: 3,
    };
  }),
);

export const loads: Suite = { rows, tables: [byStore('Cycles/s', nameOf)] };
