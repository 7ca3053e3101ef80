import { isContended, KINDS, type Kind } from '../protocol.js';
import type { ContenderName } from '../contenders.js';
import { kindsByStore, only } from '../report/tables.js';
import { STORE_NAMES, STORES, type StoreName } from '../run/stores.js';
import { NO_SLOWER, type Comparison, type Suite } from './suite.js';

const ON_ONE_PRIMARY: Partial<Record<Kind, ContenderName[]>> = {
  mutex: ['redlock', 'redis-semaphore', 'verrou'],
  semaphore: ['redis-semaphore'],
  'three-key': ['redlock'],
};

/** The libraries that have each kind. The other suites show that the rest are slower than these. */
const PEERS: Partial<Record<StoreName, typeof ON_ONE_PRIMARY>> = {
  redis: ON_ONE_PRIMARY,
  // redlock's keys must share a slot.
  cluster: { ...ON_ONE_PRIMARY, 'three-key': undefined },
  redlock: { mutex: ['redlock', 'redis-semaphore'], 'three-key': ['redlock'] },
  postgres: { mutex: ['verrou-sql'] },
  mysql: { mutex: ['verrou-sql'] },
};

function cells(store: StoreName, kind: Kind): Comparison[] {
  const cell = { store, rounds: 3, duration: 250 };
  const peers = PEERS[store]?.[kind];
  const distinctKeys: Comparison = {
    ...cell,
    id: `matrix-${store}-${kind}`,
    title: `${STORES[store].label}, ${kind}, 64 callers, distinct keys`,
    load: { kind, keys: 'fresh', callers: 64 },
    peers,
    targets: peers && [NO_SLOWER],
  };
  const oneKey: Comparison = {
    ...cell,
    id: `matrix-${store}-${kind}-hot`,
    title: `${STORES[store].label}, ${kind}, 16 callers, one key`,
    load: { kind, keys: 'one', callers: 16, hold: 1 },
    rounds: 1,
    duration: 400,
  };
  // On one key these two would only measure how long they keep it.
  return kind === 'hold-at-least' || kind === 'election' ? [distinctKeys] : [distinctKeys, oneKey];
}

const rows = STORE_NAMES.flatMap((store) => KINDS.flatMap((kind) => cells(store, kind)));
const distinct = rows.filter(({ load }) => !isContended(load));
const hot = rows.filter(({ load }) => isContended(load));

export const matrix: Suite = {
  rows,
  tables: [
    only(distinct, kindsByStore('Cycles/s of 64 callers on distinct keys')),
    only(hot, kindsByStore('Cycles/s of 16 callers on one key, hold 1 ms')),
  ],
};
