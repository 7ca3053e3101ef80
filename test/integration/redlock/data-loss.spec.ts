import { Redis } from 'ioredis';
import type { Claim, StoreContext } from 'nestjs-distributed-lock';
import { redlockStore } from 'nestjs-distributed-lock/redlock';
import { systemClock } from '../../../lib/core/clock.js';
import { sleep, until } from '../../support/until.js';
import { mentioning, problemsOf, warningsOf } from '../redis-client/fixture.js';
import { declaredKeysOnly, hideInfo, service, type Rule } from '../redis-client/service.js';
import { afterTest, proxyTo } from '../redis/fixture.js';
import { useRedlock } from './servers.js';

const redlock = useRedlock();
const { connect, copiesOf } = redlock;
const onAll = (command: string, ...args: (string | number)[]) =>
  Promise.all(redlock.server.nodes.map((node) => node.call(command, ...args)));

const urlsBehind = (rule: Rule) =>
  Promise.all(redlock.server.ports.map(async (port) => (await service(port, [rule])).url));

it('keeps a held lock through FLUSHALL on every server', async () => {
  const [a, b] = [await connect(), await connect()];
  const lock = await a.acquire('flushed', { ttl: '5m' });
  await onAll('FLUSHALL');
  expect(await b.tryAcquire('flushed')).toBeNull();
  await lock.extend('5m');
  await lock.release();
});

it('counts the grace from the first client, however long an empty server has been up', async () => {
  const proxies = await Promise.all(redlock.server.ports.map(proxyTo));
  const a = await connect({}, { urls: proxies.map(({ url }) => url) });
  const lock = await a.acquire('balanced', { ttl: '5m' });
  for (const proxy of proxies) proxy.refuse();
  await redlock.server.restart({ keepData: false });
  await sleep(3100);

  const b = redlock.track({ store: redlockStore(redlock.server.urls) });
  await b.ping();
  const rival = b.tryAcquire('balanced');
  for (const proxy of proxies) proxy.heal();
  expect(await rival).toBeNull();
  await lock.release();
});

describe('on servers that can evict', () => {
  const RESTORE = ['CONFIG', 'SET', 'maxmemory', '0', 'maxmemory-policy', 'noeviction'] as const;
  afterEach(() => onAll(...RESTORE));
  const CACHE = ['SET', 'maxmemory', '1gb', 'maxmemory-policy', 'volatile-lru'];

  /** Evicts every key that expires, and leaves no trace of that in the servers' settings. */
  const EVICT = ['CONFIG', 'SET', 'maxmemory', '1', 'maxmemory-policy', 'volatile-lru'];
  async function evictUnseen() {
    for (const { port } of redlock.server.nodes) {
      const client = afterTest(new Redis(port, '127.0.0.1'), (one) => one.disconnect());
      await client.ping();
      await client.pipeline([EVICT, ['PING'], RESTORE].map((words) => ['call', ...words])).exec();
    }
  }

  it('grants nothing, names the remedy, and goes on once it is applied', async () => {
    const a = await connect();
    const warnings = warningsOf(a);
    const lock = await a.acquire('cached', { ttl: '5m' });
    await onAll('CONFIG', ...CACHE);
    const b = redlock.track({ store: redlockStore(redlock.server.urls) });
    await expect(b.acquire('new')).rejects.toThrow(/volatile-lru.*noeviction/);
    await lock.extend('5m');
    await until(() => warnings.length === 3);
    await expect(a.acquire('new')).rejects.toThrow(/volatile-lru.*noeviction/);
    expect(await problemsOf(a)).toEqual([
      mentioning('0 of 3', 'error'),
      ...Array(3).fill(mentioning('volatile-lru', 'error')),
    ]);

    await onAll(...RESTORE);
    expect(await b.tryAcquire('cached')).toBeNull();
    await b.withLock('new', () => {});
    await lock.release();
  });

  it('keeps a lock that is evicted between two readings of the policy', async () => {
    const [a, b] = [await connect(), await connect()];
    const lock = await a.acquire('evicted', { ttl: '5m' });
    await until(async () => (await copiesOf('lock:evicted')) === 3);
    await evictUnseen();
    expect(await b.tryAcquire('evicted')).toBeNull();
    await lock.extend('5m');
    await lock.release();
  });

  it('goes on without a minority of them', async () => {
    await redlock.server.nodes[0]!.call('CONFIG', ...CACHE);
    const locks = redlock.track({ store: redlockStore(redlock.server.urls) });
    await locks.withLock('minority', async () => expect(await copiesOf('lock:minority')).toBe(2));
  });

  it('refuses with the remedy once a server that hides its policy evicts', async () => {
    await onAll('CONFIG', 'RESETSTAT');
    const urls = await urlsBehind(hideInfo('maxmemory', 'run_id'));
    const [a, b] = [0, 1].map(() =>
      redlock.track({ store: redlockStore(urls, { prefix: 'hidden:' }) }),
    );
    const warnings = warningsOf(a);
    const lock = await a.acquire('k', { ttl: '5m' });
    expect(warnings).toContainEqual(expect.stringContaining('hides its eviction policy'));
    expect(await problemsOf(b)).toContainEqual(mentioning('hides its eviction policy'));
    await evictUnseen();
    await expect(b.tryAcquire('k')).rejects.toThrow(/evicted.*noeviction/);
    await lock.extend('5m');
    await lock.release();
  });

  it('refuses a server that will not tell a script what it evicts', async () => {
    const locks = redlock.track({
      store: redlockStore(await urlsBehind(declaredKeysOnly('info'))),
    });
    await expect(locks.acquire('k')).rejects.toThrow(/no telling.*redisStore/);
    expect(await problemsOf(locks)).toContainEqual(mentioning('0 of 3', 'error'));
  });
});

it('declares every key, also those of a waiter that starves', async () => {
  const urls = await urlsBehind(declaredKeysOnly());
  const [a, b] = [await connect({}, { urls }), await connect({}, { urls })];
  const lock = await a.acquire('declared');
  const next = b.acquire('declared', { wait: '30s' });
  await until(() => copiesOf('lock:?starving:declared'));
  await a.withLock('other', () => lock.extend('1m'));
  await lock.release();
  await next;
  expect(await a.forceRelease('declared')).toBe(true);
  expect(await problemsOf(a)).toEqual([]);
});

it("renews and reclaims another connection's lock, and leaves it alone when it closes", async () => {
  const open = (more: Partial<StoreContext> = {}) => {
    const listener = { granted() {}, wake() {}, lost() {}, reconnected() {}, warn() {} };
    const context = { session: '0123456789ab', host: 'h', pid: 1, timeout: 6000, listener };
    const store = redlockStore(redlock.server.urls);
    return afterTest(store.connect({ ...context, clock: systemClock, ...more }), (one) =>
      one.close(),
    );
  };
  const terms = { mode: 'write', permits: 1, holdAtLeast: 0, queue: false, tokenSpan: 1 } as const;
  const claim: Claim = { ...terms, id: 1, key: 'renewed', ttl: 30_000 };
  const [main, renewer] = [open(), open({ renewsOnly: true })];
  await until(async () => (await main.acquire(claim)).status === 'granted');
  await until(async () => (await copiesOf('lock:renewed')) === 3);
  expect(await renewer.renew({ ...claim, id: 2 }, 600_000, undefined)).toBe(0);
  expect(await renewer.renew(claim, 600_000, undefined)).toBe(600_000);
  await onAll('FLUSHALL');
  expect(await renewer.renew(claim, 600_000, undefined)).toBe(600_000);
  await until(async () => (await copiesOf('lock:renewed')) === 3);
  await renewer.close();
  expect((await main.inspect('renewed')).holders[0]!.timeLeft).toBeGreaterThan(30_000);
  expect(await main.release(claim, 0)).toBe(true);
});
