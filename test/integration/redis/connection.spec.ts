import { Redis } from 'ioredis';
import { until } from '../../support/until.js';
import { afterTest, app, bare, HASH, lockFields, proxyTo, queued } from './fixture.js';
import { range, redis, STORE_ERROR } from './fixture.js';

it('survives a flush of the scripts before each operation', async () => {
  const server = await redis();
  const locks = app(server.eagerUrl);
  const flushed = <T>(step: () => Promise<T>) => server.call('SCRIPT', 'FLUSH').then(step);
  const lock = await flushed(() => locks.acquire('k'));
  await flushed(() => lock.extend('1m'));
  expect((await flushed(() => locks.inspect('k'))).holders).toHaveLength(1);
  await flushed(() => lock.release());
  await flushed(() => Promise.all(range(300).map((i) => locks.withLock(`k${i % 100}`, () => {}))));
  expect(await lockFields(server)).toEqual([]);
});

it('still reports a loss when the release had to load its script again', async () => {
  const server = await redis();
  const work = () => server.call('HDEL', HASH, 'k').then(() => server.call('SCRIPT', 'FLUSH'));
  await expect(app(server.eagerUrl).withLock('k', work)).rejects.toMatchObject({
    code: 'LOCK_LOST',
  });
});

it('replaces a silent connection, and refuses the acquire that it delivers late', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const store = bare(proxy.url, 4000);
  const first = store.claim('warm-up');
  await store.hold(first);
  await store.release(first, 0);
  const request = proxy.holdBack('delayed', 'requests');
  const claim = store.claim('delayed');
  const answer = store.acquire(claim);
  await request.caught;
  const resent = proxy.holdBack('delayed', 'requests');
  await resent.caught;
  resent.release();
  expect(await answer).toMatchObject({ status: 'granted' });
  const released = proxy.holdBack('delayed', 'requests');
  const release = store.release(claim, 0);
  await released.caught;
  released.release();
  expect(await release).toBe(true);

  await server.call('CONFIG', 'RESETSTAT');
  request.release();
  await until(async () =>
    /evalsha:.*failed_calls=1/.test(await server.call('INFO', 'commandstats')),
  );
  expect(await lockFields(server)).toEqual([]);
});

it('sends an acquire and its release again in their order', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const store = bare(proxy.url);
  const first = store.claim('warm-up');
  await store.hold(first);
  await store.release(first, 0);
  const claims = range(200).map((i) => store.claim(`k${i}`));
  const dropped = proxy.dropNextReply({ request: 'acquire' });
  const acquires = claims.map((claim) => store.acquire(claim));
  const releases = claims.map((claim) => store.release(claim, 0));
  await Promise.all([dropped, ...acquires]);
  expect(await Promise.all(releases)).toEqual(claims.map(() => true));
  expect(await lockFields(server)).toEqual([]);
});

it('spares the next holder when a forced release is sent twice', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const [a, operator] = [app(server.eagerUrl), app(proxy.url)];
  const stuck = await a.acquire('k');
  const next = a.acquire('k', { wait: '20s' });
  await queued(a, 'k', 1);
  const dropped = proxy.dropNextReply({ request: '\r\nevict\r\n' });
  expect(await operator.forceRelease('k')).toBe(true);
  await Promise.all([dropped, until(() => !stuck.held)]);
  expect((await a.inspect('k')).holders).toMatchObject([{ token: (await next).token }]);
});

it('checks held locks as soon as it has reconnected', async () => {
  const server = await redis();
  const lock = await app(server.eagerUrl).acquire('k', { ttl: '1h' });
  await server.call('HDEL', HASH, 'k');
  await server.call('CLIENT', 'KILL', 'TYPE', 'normal');
  await until(() => lock.signal.aborted);
  expect(await lockFields(server)).toEqual([]);
});

it('settles a flood of requests while the server is down, and names the cause', async () => {
  const server = await redis();
  await server.kill();
  const store = bare(server.url, 1000);
  await until(async () => /ECONNREFUSED/.test(String(await store.ping().catch(String))));
  const calls = range(20_000).map((i) => store.acquire(store.claim(`k${i}`)).catch(String));
  expect([...new Set(await Promise.all(calls))]).toEqual([expect.stringContaining('ECONNREFUSED')]);
});

it('grants nothing when out of memory, but renews and releases', async () => {
  const server = await redis();
  const locks = app(server.eagerUrl);
  const [plain, shared] = [
    await locks.acquire('plain'),
    await locks.acquire('shared', { mode: 'read' }),
  ];
  const other = await locks.acquire('shared', { mode: 'read' });
  await server.call('CONFIG', 'SET', 'maxmemory', 1);
  await plain.extend('1m');
  await shared.extend('1m');
  const refused = locks.acquire('new');
  await Promise.all([
    expect(refused).rejects.toMatchObject({
      ...STORE_ERROR,
      message: expect.stringContaining('OOM'),
    }),
    ...[plain, shared, other].map((lock) => lock.release()),
  ]);
  expect(await lockFields(server)).toEqual([]);
});

it('fails on a read-only server, and carries on when it is a primary again', async () => {
  const [server, nowhere] = [await redis(), await redis()];
  await nowhere.kill();
  const locks = app(server.eagerUrl, {}, 2000);
  await until(() => locks.withLock('k', () => true));
  await server.call('REPLICAOF', '127.0.0.1', nowhere.port);
  await expect(locks.acquire('k')).rejects.toMatchObject(STORE_ERROR);
  expect(await locks.diagnose()).toContainEqual(
    expect.objectContaining({ severity: 'error', message: expect.stringContaining('read-only') }),
  );
  await server.call('REPLICAOF', 'NO', 'ONE');
  await until(() => locks.withLock('k', () => true));
});

it("takes a client's db and keyPrefix, and leaves the client as it was", async () => {
  const server = await redis();
  const settings = { db: 3, keyPrefix: 'shop:', enableAutoPipelining: true, stringNumbers: true };
  const client = afterTest(new Redis(server.url, settings), (opened) => opened.disconnect());
  await client.ping();
  const before = { ...client.options };
  const a = app(client, { restartGrace: 0 });
  const b = app(`${server.url}/3?keyPrefix=shop:&restartGrace=0`);

  const lock = await a.acquire('k');
  expect(await client.hexists(HASH, 'k')).toBe('1');
  expect(await server.call('DBSIZE')).toBe(0);
  const next = b.withLock('k', () => 'ran');
  await queued(a, 'k', 1);
  await lock.release();
  expect(await next).toBe('ran');

  await Promise.all([a.close(), b.close()]);
  expect(client.options).toEqual(before);
  await until(async () => (await client.info('clients')).includes('connected_clients:1\r'));
});

it('does not fall back to db 0 when the db does not exist', async () => {
  const server = await redis();
  await expect(app(`${server.url}/99`).acquire('k')).rejects.toThrow('DB index');
  expect(await server.call('DBSIZE')).toBe(0);
});
