import { isContended, KINDS, type Kind, type Load } from '../protocol.js';
import { byStore, only } from '../report/tables.js';
import { STORE_NAMES, STORES, type StoreName } from '../run/stores.js';
import { peersOf } from './peers.js';
import { NO_SLOWER, type Comparison, type Suite } from './suite.js';

function cells(store: StoreName, kind: Kind): Comparison[] {
  const peers = peersOf(store, kind);
  const cell = { store, peers, targets: peers && [NO_SLOWER], rounds: 3, duration: 250 };
  const distinctKeys: Comparison = {
    ...cell,
    id: `matrix-${store}-${kind}`,
    title: `${STORES[store].label}, ${kind}, 64 callers, distinct keys`,
    load: { kind, keys: 'fresh', callers: 64 },
  };
  const oneKey: Comparison = {
    ...cell,
    id: `matrix-${store}-${kind}-hot`,
    title: `${STORES[store].label}, ${kind}, 16 callers, one key`,
    load: { kind, keys: 'one', callers: 16, hold: 1 },
    // A peer with no queue is fastest here when it lets one caller starve all the others.
    targets: kind === 'unfair' || store === 'zookeeper' ? cell.targets : undefined,
    rounds: peers ? 3 : 1,
    duration: 400,
  };
  // On one key these two would only measure how long they keep it.
  return kind === 'hold-at-least' || kind === 'election' ? [distinctKeys] : [distinctKeys, oneKey];
}

const rows = STORE_NAMES.flatMap((store) => KINDS.flatMap((kind) => cells(store, kind)));
const distinct = rows.filter(({ load }) => !isContended(load));
const hot = rows.filter(({ load }) => isContended(load));

const kindOf = ({ kind }: Load) => kind!;

export const matrix: Suite = {
  rows,
  tables: [
    only(distinct, byStore('Cycles/s of 64 callers on distinct keys', kindOf)),
    only(hot, byStore('Cycles/s of 16 callers on one key, hold 1 ms', kindOf)),
  ],
};
