import { LockUsageError, memoryStore, shardOf } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { caught, faultyStore, startLocks } from '../fixtures.js';

describe('lock options', () => {
  it.each([
    [{ timeout: 5 }, 'Unknown option "timeout"'],
    [{ wait: -1 }, '"wait"'],
    [{ wait: 'soon' }, '"wait"'],
    [{ wait: '' }, '"wait"'],
    [{ wait: null }, '"wait"'],
    [{ ttl: 0 }, '"ttl"'],
    [{ ttl: NaN }, '"ttl"'],
    [{ ttl: Infinity }, '"ttl"'],
    [{ renew: 'no' }, '"renew"'],
    [{ mode: 'shared' }, '"mode"'],
    [{ permits: 1.5 }, '"permits"'],
    [{ permits: 2, mode: 'read' }, '"permits"'],
    [{ shards: 4 }, '"shardBy"'],
    [{ shards: 4, shardBy: {} }, '"shardBy"'],
    [{ retry: 3 }, 'retry'],
    [{ retry: { attempts: -1 } }, '"retry.attempts"'],
    [{ onBusy: 'ignore' }, '"onBusy"'],
    [{ signal: 'stop' }, '"signal"'],
    [{ observable: true }, '"observable"'],
    [{ store: 'other' }, 'No lock store is named "other"'],
  ])('refuses %j', async (options, cause) => {
    const work = jest.fn();
    const error = await caught(startLocks().withLock('k', work, options));
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toContain(cause);
    expect(work).not.toHaveBeenCalled();
  });

  it.each([
    [5000, 5000],
    ['5000', 5000],
    ['5s', 5000],
    [' 5 Seconds ', 5000],
    ['1.5m', 90_000],
    [99.5, 100],
    [undefined, 30_000],
  ])('reads the duration %p as %d ms', async (ttl, millis) => {
    const store = faultyStore();
    store.faults.acquire = jest.fn((send) => send());
    await startLocks({ store }).acquire('k', { ttl });
    expect(store.faults.acquire.mock.calls[0][1].ttl).toBe(millis);
  });

  it('lets holdAtLeast make wait 0, also when it is a default', async () => {
    const locks = startLocks({ defaults: { holdAtLeast: '1m' } });
    await locks.withLock('k', () => 1);
    expect((await caught(locks.withLock('k', () => 1))).message).toContain('within 0 ms');
  });

  it('does not force a release on the main store when the choice of store is misspelt', async () => {
    const error = await caught(startLocks().forceRelease('k', { stor: 'other' }));
    expect(error.message).toContain('Unknown option "stor"');
  });

  it('refuses what the store cannot honour', async () => {
    const locks = startLocks({ store: faultyStore({ fifo: false }) });
    expect((await caught(locks.acquire('k', { fair: true }))).message).toContain('"fair: true"');
  });
});

describe('module options', () => {
  it.each([
    [{ store: undefined }, '"store"'],
    [{ store: 'redis://:secret@localhost' }, /^Option "store" must be a lock store(?!.*secret)/],
    [{ stores: { default: memoryStore() } }, 'main store'],
    [{ store: memoryStore({ tokenOffset: -1 }) }, '"tokenOffset"'],
    [{ defaults: { onBusy: 'skip' } }, '"onBusy"'],
    [{ defaults: { store: 'missing' } }, '"missing"'],
    [{ breaker: { threshold: 0 } }, '"breaker.threshold"'],
    [{ metrics: { buckets: [2, 1] } }, '"metrics.buckets"'],
    [{ http: { busyStatus: 200 } }, '"http.busyStatus"'],
    [{ redisUrl: 'x' }, '"redisUrl"'],
  ])('refuses %j', (options, cause) => {
    expect(() => startLocks(options)).toThrow(cause);
  });
});

describe('keys', () => {
  it.each([
    ['', 'empty string'],
    [undefined, 'undefined'],
    [7, 'a number'],
    [[], '1 to 1000 keys'],
    [['a', null], 'null'],
    ['é'.repeat(513), '1024 bytes'],
    ['\ud800', 'well-formed'],
    [Array.from({ length: 1001 }, String), '1 to 1000 keys'],
  ])('refuses bad key %#', async (key, cause) => {
    expect((await caught(startLocks().acquire(key))).message).toContain(cause);
  });

  it('takes the longest key and the most keys', async () => {
    const keys = Array.from({ length: 1000 }, (_, n) => `${n}`.padEnd(1024, 'x'));
    expect(Object.keys((await startLocks().acquire(keys)).tokens)).toHaveLength(1000);
  });

  it('shards by CRC-32, which no release may change', async () => {
    expect(shardOf(123456789, 1000)).toBe(0xcbf43926 % 1000);
    const handle = await startLocks().acquire('stock', { shards: 1000, shardBy: '123456789' });
    expect(handle.key).toBe('stock:262');
  });
});

describe('storeFromUrl', () => {
  it.each(['http://:secret@localhost', 'localhost:6379', '', 'redis://:secret@local host'])(
    'refuses %p without quoting it',
    async (url) => {
      const error = await caught(storeFromUrl(url));
      expect(error).toBeInstanceOf(LockUsageError);
      expect(error.message).not.toContain('cret');
    },
  );
});
