import { appendFileSync, closeSync } from 'node:fs';
import { join } from 'node:path';
import { check } from '../../../chaos/checker.js';
import { type HistoryEvent, readHistory, recorder } from '../../../chaos/history.js';
import { workerFaults } from '../../../chaos/schedule.js';
import { tempFolder } from '../../support/cleanup.js';

const call = (id, access = {}) =>
  ({
    type: 'call',
    id,
    pid: 1,
    kind: 'hot',
    keys: ['k'],
    mode: 'write',
    permits: 1,
    ...access,
  }) as const;
const hold = (id, at, left, access = {}, outcome = 'ok') => [
  call(id, access),
  { type: 'enter', id, at },
  { type: 'settle', id, outcome, left },
];
const write = (id, token) => ({ type: 'write', id, key: 'k', token });
const found = (...events) => check(events.flat() as HistoryEvent[]).map(({ type }) => type);

const read = { mode: 'read' };
const two = { permits: 2 };

describe('the chaos checker', () => {
  it.each([
    ['holders in turn', [hold('a', 1, 2), hold('b', 2, 3)]],
    ['holders of different keys', [hold('a', 1, 5), hold('b', 2, 3, { keys: ['other'] })]],
    [
      'an overlap with a holder told of its loss',
      [hold('a', 1, 5, {}, 'LOCK_LOST'), hold('b', 2, 3)],
    ],
    ['readers together', [hold('a', 1, 5, read), hold('b', 2, 3, read)]],
    ['a full semaphore', [hold('a', 1, 9, two), hold('b', 2, 3, two), hold('c', 4, 5, two)]],
    ['an open call of a killed worker', [call('a'), { type: 'fault', fault: 'kill', pid: 1 }]],
  ])('accepts %s', (_, events) => expect(found(...events)).toEqual([]));

  it.each([
    ['two writers', [hold('b', 2, 3), hold('a', 1, 5)]],
    ['a writer among readers', [hold('a', 1, 5, read), hold('b', 2, 3)]],
    ['a reader beside a writer', [hold('a', 1, 5), hold('b', 2, 3, read)]],
    ['one permit too many', [hold('a', 1, 9, two), hold('b', 2, 8, two), hold('c', 4, 5, two)]],
    ['one of several keys', [hold('a', 1, 5, { keys: ['j', 'k'] }), hold('b', 2, 3)]],
  ])('finds an overlap: %s', (_, events) => expect(found(...events)).toEqual(['overlap']));

  describe('with a paused holder that writes after its successor', () => {
    const holds = [hold('old', 1, 9, {}, 'LOCK_LOST'), hold('new', 2, 3)];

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
    expect(found(call('a'), { type: 'fault', fault: 'kill', pid: 2 })).toEqual(['unsettled']);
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
    expect(found(hold('a', 1, left, {}, outcome))).toEqual(['unexpected-outcome']);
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
