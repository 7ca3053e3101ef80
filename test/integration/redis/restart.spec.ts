import { until } from '../../support/until.js';
import { app, bare, BUSY, HASH, lockFields, proxyTo, redis } from './fixture.js';

const LONG = { ttl: '10m' };
const eager = { restartGrace: 0 };

it('delays the first grants of a new server, without counting that as waiting', async () => {
  const started = performance.now();
  const server = await redis();
  await app(server.url).acquire('k', { wait: 0 });
  expect(performance.now() - started).toBeGreaterThanOrEqual(2000);
});

it('does not delay a new process on a server that is in use', async () => {
  const server = await redis();
  await app(server.eagerUrl).acquire('first');
  expect(await app(server.url, { restartGrace: '1h' }).withLock('k', () => 'ran')).toBe('ran');
});

it('lets every kind of holder reclaim after a restart with no data', async () => {
  const server = await redis();
  const a = app(server.url, eager);
  const held = [
    await a.acquire('plain', LONG),
    await a.acquire('read', { ...LONG, mode: 'read' }),
    await a.acquire('read', { ...LONG, mode: 'read' }),
    await a.acquire('permits', { ...LONG, permits: 2 }),
    await a.acquire('permits', { ...LONG, permits: 2 }),
  ];
  await server.restart({ keepData: false });

  const b = app(server.url);
  const tries = [
    b.tryAcquire('plain'),
    b.tryAcquire('read'),
    b.tryAcquire('permits', { permits: 2 }),
  ];
  expect(await Promise.all(tries)).toEqual([null, null, null]);
  expect(held.map((lock) => lock.held)).toEqual(held.map(() => true));
  expect((await b.inspect('plain')).holders).toMatchObject([{ token: held[0].token }]);
  await held[0].release();
  expect((await b.acquire('plain')).token).toBeGreaterThan(held[0].token);
});

it('prefers the live holder to the one in a stale snapshot', async () => {
  const server = await redis();
  const a = app(server.url, eager);
  const earlier = await a.acquire('k', LONG);
  await server.call('SAVE');
  await earlier.release();
  const [lock, unsaved] = [await a.acquire('k', LONG), await a.acquire('unsaved', LONG)];
  await server.kill();
  await server.restart();

  const b = app(server.url);
  await expect(b.acquire('unsaved', { wait: 0 })).rejects.toMatchObject(BUSY);
  expect((await b.inspect('k')).holders).toMatchObject([{ token: lock.token }]);
  expect([lock.held, unsaved.held]).toEqual([true, true]);
});

it('tells a holder that comes back after another has had its lock', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const lock = await app(proxy.url, eager).acquire('k', LONG);
  proxy.refuse();
  await server.restart({ keepData: false });
  const token = await app(server.url, eager).withLock('k', (next) => next.token);
  expect(token).toBeGreaterThan(lock.token);

  proxy.heal();
  await until(() => lock.signal.aborted);
  expect(await lockFields(server)).toEqual([]);
});

it.each([
  ['a success if no one else got in', false],
  ['a loss if another may have got in', true],
])('makes of a release that crosses a restart %s', async (_, intruder) => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const store = bare(proxy.url, 30_000);
  const claim = store.claim('k');
  await store.acquire(claim);
  proxy.refuse();
  const released = store.release(claim, 0);
  await server.restart({ keepData: false });
  if (intruder) await app(server.url, eager).withLock('k', () => {});
  proxy.heal();
  expect(await released).toBe(!intruder);
});

it('keeps the linger of a release that crosses a restart', async () => {
  const server = await redis();
  const store = bare(server.url);
  const claim = store.claim('k');
  await store.acquire(claim);
  await server.restart({ keepData: false });
  expect(await store.release(claim, 60_000)).toBe(true);
  expect(await app(server.url, eager).tryAcquire('k')).toBeNull();
});

it('keeps tokens growing where the clock is behind them', async () => {
  const server = await redis();
  await server.call('HSET', HASH, '~fence', '4000000000000000');
  const store = bare(server.url);
  const claim = store.claim('k');
  const token = await store.hold(claim);
  expect(token).toBeGreaterThan(4e15);
  await server.restart({ keepData: false });
  expect(await store.renew(claim, 60_000, token)).toBe(60_000);
  const other = bare(server.url);
  expect(await other.hold(other.claim('other'))).toBeGreaterThan(token);
});

it('does not let a holder reclaim a lock that was taken from it during the grace period', async () => {
  const server = await redis();
  const store = bare(server.url);
  const claim = store.claim('k');
  const token = await store.hold(claim);
  await server.restart({ keepData: false });
  expect(await store.renew(claim, 60_000, token)).toBe(60_000);
  expect(await app(server.url).forceRelease('k')).toBe(true);
  expect(await store.renew(claim, 60_000, token)).toBe(0);
  expect(await store.release(claim, 0)).toBe(false);
});

it('counts the grace period from the first request, however late clients are let in', async () => {
  const server = await redis();
  const [nearA, nearB] = [await proxyTo(server.port), await proxyTo(server.port)];
  const lock = await app(nearA.url, eager).acquire('k', LONG);
  nearA.refuse();
  await server.restart({ keepData: false });
  await until(async () => /uptime_in_seconds:[4-9]/.test(await server.call('INFO', 'server')), {
    interval: 200,
  });

  const tried = app(nearB.url).tryAcquire('k');
  await until(() => server.call('EXISTS', HASH));
  nearA.heal();
  expect(await tried).toBeNull();
  expect(lock.held).toBe(true);
});
