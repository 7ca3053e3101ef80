import { appendFileSync, closeSync } from 'node:fs';
import { join } from 'node:path';
import { check } from '../../../chaos/checker/index.js';
import { type HistoryEvent, readHistory, recorder } from '../../../chaos/history.js';
import { workerFaults } from '../../../chaos/faults/worker-faults.js';
import { limitsFor } from '../../../chaos/limits.js';
import { tempFolder } from '../../support/cleanup.js';

const LIMITS = {
  ...limitsFor('redis://host', true),
  reconnect: 100,
  latency: 0,
};

const call = (id, options = {}) =>
  ({
    type: 'call',
    id,
    pid: 1,
    at: 0,
    kind: 'hot',
    keys: ['k'],
    ttl: 3000,
    wait: 0,
    ...options,
  }) as const;
const hold = (id, at, left, options = {}, outcome = 'ok') => [
  call(id, options),
  { type: 'enter', id, at },
  { type: 'leave', id, at: left },
  { type: 'settle', id, at: left, outcome },
];
const refusal = (outcome, from, to, options = {}) => [
  call('refused', { at: from, ...options }),
  { type: 'settle', id: 'refused', at: to, outcome },
];
const fault = (effects, at, ms, pid?) => ({
  type: 'fault',
  effects: effects.split(' '),
  at,
  ms,
  pid,
});
const write = (id, token) => ({ type: 'write', id, key: 'k', token });
const found = (...events) => check(events.flat() as HistoryEvent[], LIMITS).map(({ type }) => type);

const read = { reads: ['k'] };
const two = { permits: 2 };

describe('the chaos checker', () => {
  it.each([
    ['holders in turn', [hold('a', 1, 2), hold('b', 2, 3)]],
    ['holders of different keys', [hold('a', 1, 5), hold('b', 2, 3, { keys: ['other'] })]],
    ['a nested call', [hold('a', 1, 5), hold('b', 2, 3, { within: ['a'] })]],
    [
      'a nested call in a full semaphore',
      [hold('a', 1, 9, two), hold('b', 2, 9, { ...two, within: ['a'] }), hold('c', 3, 9, two)],
    ],
    ['readers together', [hold('a', 1, 5, read), hold('b', 2, 3, read)]],
    ['a full semaphore', [hold('a', 1, 9, two), hold('b', 2, 3, two), hold('c', 4, 5, two)]],
    ['an open call of a killed worker', [call('a'), fault('crash', 1, 0, 1)]],
  ])('accepts %s', (_, events) => expect(found(...events)).toEqual([]));

  it.each([
    ['two writers', [hold('b', 2, 3), hold('a', 1, 5)]],
    ['a writer among readers', [hold('a', 1, 5, read), hold('b', 2, 3)]],
    ['a reader beside a writer', [hold('a', 1, 5), hold('b', 2, 3, read)]],
    ['one permit too many', [hold('a', 1, 9, two), hold('b', 2, 8, two), hold('c', 4, 5, two)]],
    ['too much weight', [hold('a', 1, 9, two), hold('b', 2, 8, { ...two, weight: 2 })]],
    [
      'nested calls side by side',
      [hold('a', 1, 9), hold('b', 2, 5, { within: ['a'] }), hold('c', 3, 4, { within: ['a'] })],
    ],
    ['one of several keys', [hold('a', 1, 5, { keys: ['j', 'k'] }), hold('b', 2, 3)]],
  ])('finds an overlap: %s', (_, events) => expect(found(...events)).toEqual(['overlap']));

  describe('with a paused holder that writes after its successor', () => {
    const holds = [
      fault('stall', 2, 5000, 1),
      hold('old', 1, 5002, {}, 'LOCK_LOST'),
      hold('new', 4000, 4001, { pid: 2 }),
    ];

    it('accepts it when the token makes the resource refuse the write', () => {
      expect(found(...holds, write('old', 1), write('new', 2), write('old', 1))).toEqual([]);
    });

    it.each([7, 8])('finds the stale write when it has token %d and the successor 7', (token) => {
      expect(found(...holds, write('new', 7), write('old', token))).toContain('stale-write');
    });
  });

  it.each([4, 5])('finds token %d after token 5, though no write was stale', (token) => {
    const events = [hold('a', 1, 2), write('a', 5), hold('b', 3, 4), write('b', token)];
    expect(found(...events)).toEqual(['token-order']);
  });

  it('finds a caller that never settles, even when another worker was killed', () => {
    expect(found(call('a'), fault('crash', 1, 0, 2))).toEqual(['unsettled']);
  });

  it('finds a lock that is left over, and a crashed worker', () => {
    const events = [
      { type: 'leftover', key: 'k', state: {} },
      { type: 'crash', pid: 1, reason: 'did not exit' },
    ];
    expect(found(...events)).toEqual(['leftover', 'crash']);
  });

  it.each([
    ['a foreign error', 'TypeError: x', undefined],
    ['success though the work did not run', 'ok', undefined],
    ['"busy" though the work ran', 'LOCK_BUSY', 2],
    ['"store down" though the work ran', 'LOCK_STORE', 2],
  ])('finds %s', (_, outcome, left) => {
    expect(found(hold('a', 1, left, {}, outcome))).toContain('unexpected-outcome');
  });

  describe('with a holder that was told of a loss, after another had entered', () => {
    const holds = (options = {}, outcome = 'LOCK_LOST') => [
      ...hold('old', 1000, 9000, options, outcome),
      ...hold('new', 5000, 5001, { pid: 2 }),
    ];

    it.each([
      ['a pause of two thirds of the ttl', [fault('stall', 2000, 2000, 1)]],
      ['an outage as long, with the time to reconnect', [fault('outage', 2000, 1900)]],
      ['two faults in a row', [fault('stall', 2000, 1000, 1), fault('flaky', 3000, 1000, 1)]],
      [
        'lost data while it was paused',
        [fault('data-loss', 2000, 0), fault('stall', 2500, 900, 1)],
      ],
      ['a forced release', [{ ...fault('force-release', 2000, 0), key: 'k' }]],
    ])('accepts %s as the cause', (_, faults) => expect(found(holds(), faults)).toEqual([]));

    it('accepts its own limit as the cause', () => {
      expect(found(holds({ holdLimit: 4000 }))).toEqual([]);
    });

    it.each([
      ['no fault', []],
      ['a shorter pause', [fault('stall', 2000, 1999, 1)]],
      ['two short pauses', [fault('stall', 1100, 1500, 1), fault('stall', 2700, 1500, 1)]],
      ["another process's pause", [fault('stall', 2000, 3000, 3)]],
      ['a pause that ended before it entered', [fault('stall', -3000, 3900, 1)]],
      ['lost data that it could have reclaimed', [fault('data-loss', 2000, 0)]],
      ['a restart that it could have ridden out', [fault('flaky data-loss', 2000, 500)]],
    ])('finds two violations after %s', (_, faults) => {
      expect(found(holds(), faults)).toEqual(['overlap', 'groundless-loss']);
    });

    it('does not accept a blocked event loop as the cause where a thread renews', () => {
      const block = { ...fault('stall', 2000, 3000, 1), mainThreadOnly: true };
      expect(found(holds(), block)).toEqual([]);
      expect(found(holds({ renewsInThread: true }), block)).toEqual(['overlap', 'groundless-loss']);
    });

    it('finds the overlap when the pause came only afterwards', () => {
      expect(found(holds(), fault('stall', 5500, 3000, 1))).toEqual(['overlap']);
    });

    it('finds the overlap when the paused holder was not told', () => {
      expect(found(holds({}, 'ok'), fault('stall', 2000, 3000, 1))).toEqual(['overlap']);
    });
  });

  it.each([
    ['during an outage', [fault('outage', 9000, 5000, 1)], []],
    ['soon after one', [fault('flaky', 0, 7000)], []],
    ['after one and a pause', [fault('flaky', 0, 6000), fault('stall', 7000, 1500, 1)], []],
    ['long after one', [fault('outage', 0, 6900)], ['groundless-store-error']],
    ["in another process's", [fault('outage', 9000, 5000, 2)], ['groundless-store-error']],
    ['after its own pause', [fault('stall', 5000, 5000, 1)], ['groundless-store-error']],
  ])('judges a store error %s', (_, faults, violations) => {
    expect(found(refusal('LOCK_STORE', 8000, 10_000), faults)).toEqual(violations);
  });

  it.each([
    ['while it evicts', 'data-loss eviction', 7000, 'keeps losing the locks', []],
    [
      'long after',
      'data-loss eviction',
      4000,
      'keeps losing the locks',
      ['groundless-store-error'],
    ],
    ['after one loss', 'data-loss', 7000, 'keeps losing the locks', ['groundless-store-error']],
    ['with another cause', 'data-loss eviction', 7000, 'no reply', ['groundless-store-error']],
  ])('judges a refusal by a Redis that loses its locks, %s', (_, effects, at, detail, expected) => {
    const [call, settle] = refusal('LOCK_STORE', 8000, 10_000);
    expect(found([call, { ...settle, detail }], fault(effects, at, 2000))).toEqual(expected);
  });

  describe('with a call that was refused for a deadlock', () => {
    const victim = [
      hold('first', 1, 900, { keys: ['j'] }),
      refusal('deadlock', 100, 500, { within: ['first'] }),
      hold('second', 1, 2000, { pid: 2 }),
    ];
    const rival = (at) =>
      hold('rival', 1000, 1001, { pid: 2, at, keys: ['j'], within: ['second'] });

    it('accepts it when the holder of its key waited for one of its own', () => {
      expect(found(...victim, rival(200))).toEqual([]);
    });

    it('finds it false when that wait began only afterwards', () => {
      expect(found(...victim, rival(600))).toEqual(['false-deadlock']);
    });
  });

  it('finds a wait that outlasts its limit, unless a fault held it up', () => {
    const late = hold('late', 3000, 3001, { longestWait: 1000 });
    expect(found(late)).toEqual(['overdue']);
    expect(found(late, fault('stall', 500, 2000, 1))).toEqual([]);
  });

  describe('with a call that was refused as busy', () => {
    const busy = refusal('LOCK_BUSY', 10_000, 15_000, { wait: 5000 });
    const holder = hold('holder', 1, 20_000, { pid: 2 });
    const killed = (at) => [call('killed', { pid: 2 }), fault('crash', at, 0, 2)];

    it.each([
      ['another held the key', [busy, holder]],
      ["a killed holder's lease ran on", [busy, killed(9000)]],
      ['an outage had only just begun', [busy, holder, fault('outage', 14_000, 9000)]],
    ])('accepts it when %s', (_, events) => expect(found(...events)).toEqual([]));

    it.each([
      ['the key had been released', [busy, hold('holder', 1, 9999, { pid: 2 })]],
      ["a killed holder's lease had long run out", [busy, killed(1000)]],
      ['it had not waited', [refusal('LOCK_BUSY', 1000, 1100, { wait: 5000 }), holder]],
      ['the store had died under it', [busy, holder, fault('outage', 11_000, 9000)]],
      ['it never reached the store', [refusal('LOCK_BUSY', 5, 6), holder, fault('outage', 2, 9)]],
    ])('finds it false when %s', (_, events) => expect(found(...events)).toEqual(['false-busy']));
  });
});

it('reads a history in which a killed worker left half an event', () => {
  const folder = tempFolder('history');
  const file = join(folder.path, 'history');
  const record = recorder(file);
  record(call('a'));
  appendFileSync(file, '{"type":"enter","id":"a","a');
  record(call('b'));
  closeSync(record.descriptor);
  expect(readHistory(file)).toEqual([call('a'), call('b')]);
  folder.remove();
});

describe('the fault schedule', () => {
  const first = (count, seed, worker = 0) => {
    const faults = workerFaults(seed, worker, 1000);
    return Array.from({ length: count }, () => faults.next().value);
  };

  it('depends on the seed alone', () => {
    expect(first(20, 1)).toEqual(first(20, 1));
    expect(first(20, 1)).not.toEqual(first(20, 2));
  });

  it.each([1, 2, 3])('has every kind in the first two faults of four workers (seed %d)', (seed) => {
    const faults = [0, 1, 2, 3].flatMap((worker) => first(2, seed, worker));
    expect(new Set(faults.map(({ fault }) => fault)).size).toBe(7);
    expect(faults.every(({ ms }) => ms > 1000)).toBe(true);
  });
});
