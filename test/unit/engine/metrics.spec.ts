import { Registry } from 'prom-client';
import { maskKey } from '../../../lib/core/key-mask.js';
import { caught, faultyStore, sleep, startLocks } from '../fixtures.js';

function measured(options = {}, metrics = {}) {
  const registry = new Registry();
  const locks = startLocks({ ...options, metrics: { registry, ...metrics } });
  const scrape = async () => {
    const lines = (await registry.metrics()).split('\n').filter((line) => /^\w/.test(line));
    return Object.fromEntries(lines.map((line) => line.split(' ')).map(([name, n]) => [name, +n]));
  };
  return { locks, registry, scrape };
}

it.each([
  ['inventory:product:P001', 'inventory:product:{id}'],
  ['order:42:items:7', 'order:{id}'],
  ['user:alice:cart', 'user:{id}'],
  ['user:alice@example.com', 'user:{id}'],
  ['user:', 'user:{id}'],
  ['user::x', 'user:{id}'],
  ['rebuild', 'rebuild'],
  ['550e8400-e29b', '{id}'],
  [':x', '{id}'],
])('masks %s as %s', (key, label) => expect(maskKey(key)).toBe(label));

describe('metrics', () => {
  it('follow calls through every outcome, and leave out re-entry', async () => {
    const store = faultyStore();
    const { locks, scrape } = measured({ store });
    const handle = await locks.acquire('order:1');
    await handle.run(() => locks.withLock('order:1', () => 1));
    await caught(locks.acquire('order:1', { wait: 0 }));
    await locks.withLock('order:1', () => 1, { wait: 0, onBusy: 'skip' });
    await caught(locks.acquire('order:1', { signal: AbortSignal.timeout(5) }));
    const waiter = locks.withLock('order:1', () => 1);
    await sleep(20);
    const during = await scrape();
    expect(during).toMatchObject({
      'lock_held{lock_key="order:{id}"}': 1,
      'lock_waiting{lock_key="order:{id}"}': 1,
    });
    expect(during['lock_oldest_hold_seconds{lock_key="order:{id}"}']).toBeGreaterThan(0.015);

    await locks.forceRelease('order:1');
    await Promise.all([waiter, caught(handle.release())]);
    store.faults.acquire = () => Promise.resolve({ status: 'foreign' });
    await caught(locks.acquire('order:2'));
    store.fail('acquire');
    await caught(locks.acquire('order:2'));
    await locks.withLock('order:2', () => 1, { onStoreDown: 'local' });

    const failures = ['timeout', 'skipped', 'cancelled', 'foreign', 'error'].map((reason) => [
      `lock_acquire_failed_total{lock_key="order:{id}",reason="${reason}"}`,
      1,
    ]);
    expect(await scrape()).toMatchObject({
      ...Object.fromEntries(failures),
      'lock_attempt_total{lock_key="order:{id}"}': 8,
      'lock_acquired_total{lock_key="order:{id}"}': 3,
      'lock_lost_total{lock_key="order:{id}"}': 1,
      'lock_wakeups_total{lock_key="order:{id}"}': 1,
      'lock_wait_duration_seconds_count{lock_key="order:{id}",acquired="true"}': 3,
      'lock_wait_duration_seconds_count{lock_key="order:{id}",acquired="false"}': 5,
      'lock_wait_duration_seconds_bucket{le="300",lock_key="order:{id}",acquired="true"}': 3,
      'lock_hold_duration_seconds_count{lock_key="order:{id}"}': 3,
      'lock_held{lock_key="order:{id}"}': 0,
      'lock_waiting{lock_key="order:{id}"}': 0,
      'lock_oldest_hold_seconds{lock_key="order:{id}"}': 0,
      'lock_store_errors_total{store="default"}': 2,
      'lock_degraded_total{store="default"}': 1,
      'lock_circuit_open{store="default"}': 0,
    });
  });

  it('count a refused tryAcquire as skipped, so that it raises no alert', async () => {
    const { locks, scrape } = measured();
    await locks.acquire('order:1');
    expect(await locks.tryAcquire('order:1')).toBeNull();
    expect(await scrape()).toMatchObject({
      'lock_acquire_failed_total{lock_key="order:{id}",reason="skipped"}': 1,
      'lock_acquire_failed_total{lock_key="order:{id}",reason="timeout"}': 0,
    });
  });

  it('cap the labels, and escape them', async () => {
    const { locks, scrape } = measured({}, { maxLabels: 2 });
    for (const name of ['a"\n', 'b', 'c', 'd']) await locks.withLock('k', () => 1, { name });
    const attempts = Object.entries(await scrape()).filter(([name]) => name.includes('attempt'));
    expect(attempts).toEqual([
      ['lock_attempt_total{lock_key="a\\"\\n"}', 1],
      ['lock_attempt_total{lock_key="b"}', 1],
      ['lock_attempt_total{lock_key="other"}', 2],
    ]);
  });

  it('are shared by two apps, and come back after the registry is cleared', async () => {
    const { locks, registry, scrape } = measured();
    const once = (service) => service.withLock('k', () => 1);
    await Promise.all([locks, startLocks({ metrics: { registry } })].map(once));
    expect((await scrape())['lock_attempt_total{lock_key="k"}']).toBe(2);
    registry.clear();
    await once(startLocks({ metrics: { registry } }));
    expect((await scrape())['lock_attempt_total{lock_key="k"}']).toBe(1);
  });
});

describe('listeners', () => {
  it('cannot break a lock, and can be removed', async () => {
    const locks = startLocks();
    const errors = [];
    locks.events.on('warning', (_, error) => errors.push(error.message));
    const off = locks.events.on('acquired', () => {
      throw new Error('sync');
    });
    locks.events.on('released', () => Promise.reject(new Error('async')));
    expect(await locks.withLock('k', () => 1)).toBe(1);
    off();
    await locks.withLock('k', () => 1);
    expect(errors).toEqual(['sync', 'async', 'async']);
  });
});
