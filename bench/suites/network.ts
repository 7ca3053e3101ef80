import { REDIS_PEERS } from '../contenders.js';
import type { Load } from '../protocol.js';
import { besideBestPeer } from '../report/tables.js';
import { callersOf, HOT_KEY, NO_SLOWER, type Comparison, type Suite } from './suite.js';

const row = (id: string, title: string, load: Load, rest: Partial<Comparison>): Comparison => ({
  id: `slow-link-${id}`,
  title,
  store: 'slow-link',
  load,
  peers: REDIS_PEERS,
  rounds: 3,
  ...rest,
});

const faster = (atLeast: number) => [{ ...NO_SLOWER, atLeast }];
const lazy = (atLeast: number): Partial<Comparison> => ({
  peers: [...REDIS_PEERS, 'unawaited'],
  targets: faster(atLeast),
});

const readsAndWrites: Load = { keys: 'one', processes: 4, callers: 1, writeEvery: 200 };
const alone = { peers: [], duration: 3000 };

export const network: Suite = {
  tables: [besideBestPeer],
  rows: [
    ...[16, 256].map((callers) =>
      row(`${callers}`, callersOf(callers), { keys: 'fresh', callers }, { targets: faster(1) }),
    ),
    row(
      'spread',
      '256 callers, each pausing 0 to 50 ms',
      { keys: 'fresh', callers: 256, pause: 25, spread: true },
      { targets: [{ metric: 'p50', versus: 'peer', atMost: 1 }] },
    ),
    row(
      'lazy',
      '16 callers, `lazyRelease: true`',
      { kind: 'lazy', keys: 'fresh', callers: 16 },
      lazy(1.9),
    ),
    row(
      'kept',
      "1 caller on its own key, `lazyRelease: '50ms'`",
      { kind: 'kept', keys: 'own', callers: 1 },
      lazy(100),
    ),
    row(
      'kept-read',
      "1 caller reading one key, `lazyRelease: '50ms'`",
      { kind: 'kept-read', keys: 'own', callers: 1 },
      lazy(100),
    ),
    row(
      'reads',
      '4 processes read one key, and one writes it every 200 ms',
      { ...readsAndWrites, kind: 'read' },
      alone,
    ),
    row(
      'kept-reads',
      "The same, reading with `lazyRelease: '50ms'`",
      { ...readsAndWrites, kind: 'kept-read' },
      {
        ...alone,
        targets: [
          { metric: 'throughput', versus: { row: 'slow-link-reads' }, atLeast: 20 },
          { metric: 'writerWait', atMost: 70 },
        ],
      },
    ),
    row('hot', 'One key, 4 processes × 16 callers, hold 1 ms, pause 5 ms', HOT_KEY, {
      targets: faster(1),
    }),
    row(
      'unfair',
      'The same with `fair: false`',
      { ...HOT_KEY, kind: 'unfair' },
      { targets: faster(2) },
    ),
  ],
};
