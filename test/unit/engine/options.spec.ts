import { LockUsageError, currentLock } from 'nestjs-distributed-lock';
import { until } from '../../support/until.js';
import { caught, faultyStore, startLocks } from '../fixtures.js';

const keysOf = (lock) => lock.keys;

describe('namespace', () => {
  it('goes before each key and its shard, and leaves the label alone', async () => {
    let tenant = 'acme';
    const locks = startLocks({ defaults: { namespace: () => tenant } });
    const labels = new Set();
    locks.events.on('attempt', ({ label }) => labels.add(label));
    expect(await locks.withLock(['order:2', 'order:1'], keysOf)).toEqual([
      'acme:order:1',
      'acme:order:2',
    ]);
    tenant = 'Globex 7';
    expect(await locks.withLock('order:1', () => currentLock('order:1').key)).toBe(
      'Globex 7:order:1',
    );
    const sharded = { namespace: 'n', shards: 1, shardBy: 'x' };
    expect(await locks.withLock('order:1', keysOf, sharded)).toEqual(['n:order:1:0']);
    expect(await locks.withLock('order:1', keysOf, { namespace: false })).toEqual(['order:1']);
    expect([...labels]).toEqual(['order:{id}']);
  });

  it.each([undefined, null, '', false, {}])(
    'is refused when its function gives %p',
    async (given) => {
      const error = await caught(startLocks().withLock('k', () => 1, { namespace: () => given }));
      expect([error.code, error.message]).toEqual([
        'LOCK_USAGE',
        expect.stringContaining('namespace'),
      ]);
    },
  );

  it.each([
    ['shop', 'shop:leader'],
    [() => undefined, 'leader'],
  ])('as the default %p elects on %s', async (namespace, key) => {
    const terms = [];
    startLocks({ defaults: { namespace } }).elect('leader', (lock) => terms.push(lock.key));
    await until(() => terms.length > 0);
    expect(terms).toEqual([key]);
  });

  it('refuses at once an election whose key it makes too long', () => {
    const locks = startLocks({ defaults: { namespace: 'shop' } });
    expect(() => locks.elect('k'.repeat(1024), () => undefined)).toThrow('longer than');
  });
});

describe('a mode for each key', () => {
  it('writes a key that is listed both ways, and re-enters by each key’s own mode', async () => {
    const locks = startLocks();
    const keys = [{ key: 'a', mode: 'read' }, { key: 'b', mode: 'read' }, 'b', { key: 'c' }];
    await locks.withLock(keys, async () => {
      const modes = ['a', 'b', 'c'].map(async (key) => (await locks.inspect(key)).holders[0].mode);
      expect(await Promise.all(modes)).toEqual(['read', 'write', 'write']);
      expect(await locks.withLock('b', () => 1)).toBe(1);
      expect(await caught(locks.withLock('a', () => 1))).toBeInstanceOf(LockUsageError);
    });
  });
});

describe('weight', () => {
  it('lets a nested call enter only with no more than its holder has', async () => {
    const locks = startLocks();
    const weighing = (weight, work) => locks.withLock('k', work, { permits: 5, weight });
    expect(await weighing(3, () => weighing(2, () => 1))).toBe(1);
    expect((await caught(weighing(2, () => weighing(3, () => 1)))).message).toContain('weight 3');
  });
});

it.each([
  ['k', { weight: 2 }, '"weight"'],
  ['k', { permits: 3, weight: 0.5 }, '"weight"'],
  ['k', { note: 'é'.repeat(129) }, '256 bytes'],
  ['k', { note: 7 }, '"note"'],
  ['k', { namespace: '' }, '"namespace"'],
  ['k', { namespace: 'n'.repeat(1024) }, '1024 bytes'],
  ['k', { lazyRelease: 'soon' }, '"lazyRelease"'],
  ['k', { reentrant: 'no' }, '"reentrant"'],
  [[{ key: 'k', mode: 'shared' }], {}, '"mode"'],
  [[{ key: 'k', mod: 'read' }], {}, '"mod"'],
  [[{ key: 'k', mode: 'read' }], { permits: 2 }, '"permits"'],
])('refuses %j with %j', async (key, options, cause) => {
  const error = await caught(startLocks().withLock(key, () => 1, options));
  expect([error.code, error.message]).toEqual(['LOCK_USAGE', expect.stringContaining(cause)]);
});

it.each([
  ['weights', 'k', { permits: 3, weight: 2 }],
  ['notes', 'k', { note: 'why' }],
  ['readLocks', [{ key: 'k', mode: 'read' }], {}],
])('refuses what needs %s on a store without them', async (capability, key, options) => {
  const locks = startLocks({ store: faultyStore({ [capability]: false }) });
  expect((await caught(locks.withLock(key, () => 1, options))).message).toContain('cannot honour');
});

it('elects on a store that lacks what only the defaults of other locks need', async () => {
  const stores = { other: faultyStore({ inProcess: false }) };
  const locks = startLocks({ stores, defaults: { renew: 'thread' } });
  const election = locks.elect('leader', () => undefined, { store: 'other' });
  await until(() => election.isLeader);
});
