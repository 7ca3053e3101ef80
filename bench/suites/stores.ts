import { measureTakeover } from '../experiments/takeover.js';
import { besideBestPeer, chooseAStore, only } from '../report/tables.js';
import { STORE_NAMES, STORES, type StoreName } from '../run/stores.js';
import {
  HOT_KEY,
  HOT_KEY_TITLE,
  NO_SLOWER,
  type Comparison,
  type Row,
  type Suite,
} from './suite.js';

const distinctKeys = (store: StoreName): Comparison => ({
  id: `${store}-64`,
  title: `${STORES[store].label}, 64 callers, a new key each cycle`,
  store,
  load: { keys: 'fresh', callers: 64 },
  rounds: 3,
});

// Rows and znodes can outlive their lock, so a key that comes again may cost less than a new one.
const reusedKeys = (store: StoreName): Comparison => ({
  ...distinctKeys(store),
  id: `${store}-64-reused`,
  title: `${STORES[store].label}, 64 callers, each with its own key`,
  load: { keys: 'own', callers: 64 },
});

const versusVerrou = (store: StoreName): Row[] => [
  ...[distinctKeys(store), reusedKeys(store)].map((row): Row => ({
    ...row,
    duration: 800,
    peers: ['verrou-sql'],
    targets: [{ ...NO_SLOWER, atLeast: 2 }],
  })),
  {
    id: `${store}-1`,
    title: `${STORES[store].label}, 1 caller`,
    store,
    load: { keys: 'fresh', callers: 1 },
    rounds: 3,
    duration: 800,
    peers: ['verrou-sql'],
    targets: [{ ...NO_SLOWER, atLeast: 0.9 }],
  },
  {
    id: `${store}-hot`,
    title: `${STORES[store].label}, ${HOT_KEY_TITLE}`,
    store,
    load: HOT_KEY,
    duration: 2500,
    peers: ['verrou-sql'],
    targets: [{ metric: 'p99', versus: 'peer', atMost: 0.2 }],
  },
];

const versusCurator = [distinctKeys('zookeeper'), reusedKeys('zookeeper')]
  .flatMap((row): Comparison[] => [
    row,
    {
      ...row,
      id: row.id.replace('64', '1'),
      title: row.title.replace('64 callers', '1 caller').replace('each with', 'with'),
      load: { ...row.load, callers: 1 },
    },
  ])
  .map((row): Row => ({ ...row, duration: 800, peers: ['curator'], targets: [NO_SLOWER] }));

const compared = [...versusVerrou('postgres'), ...versusVerrou('mysql'), ...versusCurator];

const toChooseBy = (store: StoreName): Row[] => [
  ...(compared.some((row) => row.store === store) ? [] : [distinctKeys(store)]),
  {
    id: `${store}-hand-over`,
    title: `${STORES[store].label}, two processes take turns on one key`,
    store,
    load: { keys: 'one', processes: 2, callers: 1, hold: 10, pause: 3 },
    rounds: 1,
    duration: 1000,
  },
  {
    id: `${store}-takeover`,
    title: `${STORES[store].label}, the holder is killed`,
    store,
    measure: measureTakeover,
  },
];

export const stores: Suite = {
  tables: [chooseAStore, only(compared, besideBestPeer)],
  rows: [...compared, ...STORE_NAMES.filter((store) => store !== 'memory').flatMap(toChooseBy)],
};
