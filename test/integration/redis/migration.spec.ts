import { useReleasedApps } from '../../support/released-apps.js';
import { startCluster } from '../../support/servers/cluster.js';
import { until } from '../../support/until.js';
import { afterTest, app, commandCounts, range, redis, STORE_ERROR } from './fixture.js';

const LONG = { ttl: '10m' };
const eager = { restartGrace: 0 };
const OLD_PROCESS = { ...STORE_ERROR, message: expect.stringContaining('release 0.1.0') };

const released = useReleasedApps();

const granting = (locks: ReturnType<typeof app>) => until(() => locks.withLock('free', () => true));

it('grants nothing beside an old process, then honours every kind of lock that it left', async () => {
  const server = await redis();
  await server.call('SET', 'lock:~fence', '4000000000000000 -');
  await server.call('MSET', 'lock:cart:1', 'the app', 'lock:cart:2', 'x'.repeat(5000));
  const old = await released(server.eagerUrl);
  const plain = await old.acquire('plain');
  await old.acquire('~odd key');
  await Promise.all(range(250).map(() => old.acquire('read', { ...LONG, mode: 'read' })));
  await old.acquire('permits', { ...LONG, permits: 2 });
  await old.acquire('linger', { holdAtLeast: '10m' });
  await old.release('linger');
  const short = await old.acquire('short', { ttl: '3s' });

  const locks = app(server.eagerUrl);
  await expect(locks.acquire('free')).rejects.toMatchObject(OLD_PROCESS);
  expect(await locks.diagnose()).toContainEqual({
    severity: 'error',
    message: OLD_PROCESS.message,
  });
  // Or a readiness probe would keep the old process from ever being stopped.
  await locks.ping();

  await old.kill();
  await granting(locks);
  for (const key of ['plain', '~odd key', 'read', 'linger']) {
    expect(await locks.tryAcquire(key)).toBeNull();
  }
  const [holder] = (await locks.inspect('plain')).holders;
  expect(holder).toMatchObject({ token: plain, mode: 'write' });
  expect(holder.timeLeft).toBeGreaterThan(500_000);
  expect((await locks.inspect('read')).holders).toHaveLength(250);
  await locks.acquire('read', { mode: 'read' });
  await locks.acquire('permits', { permits: 2 });
  expect(await app(server.eagerUrl).tryAcquire('permits', { permits: 2 })).toBeNull();
  expect((await locks.acquire('short', { wait: '20s' })).token).toBeGreaterThan(short);
  expect(await server.call('EXISTS', 'lock:short')).toBe(0);
  expect(await locks.withLock('cart:1', () => server.call('GET', 'lock:cart:1'))).toBe('the app');

  await server.call('CONFIG', 'RESETSTAT');
  await granting(app(server.eagerUrl));
  expect((await commandCounts(server)).scan).toBeUndefined();
});

it('keeps an old process that starts later away from the locks that are held', async () => {
  const server = await redis();
  const locks = app(server.url);
  const lock = await locks.acquire('k', LONG);
  const old = await released(server.url);
  await expect(old.acquire('k')).rejects.toThrow('abandoned');
  await expect(locks.acquire('other')).rejects.toMatchObject(OLD_PROCESS);
  await lock.extend('10m');
  await lock.release();

  const token = await until(() => old.acquire('k'), { interval: 200 });
  expect(token).toBeGreaterThan(lock.token);
  await old.kill();
  await granting(locks);
  expect(await locks.tryAcquire('k')).toBeNull();
});

it('notices an old process that came and went while it was idle', async () => {
  const server = await redis();
  const locks = app(server.eagerUrl);
  await granting(locks);
  const old = await released(server.url);
  await old.acquire('k');
  await old.kill();
  await until(async () => (await server.call('PUBSUB', 'CHANNELS', '*inbox*')).length === 0);
  expect(await locks.tryAcquire('k')).toBeNull();
});

it.each([
  ['-pubsub', '+pubsub|channels'],
  ['-scan', 'could not be imported'],
])('names the cause when it cannot migrate with %s', async (denial, cause) => {
  const server = await redis();
  const old = await released(server.eagerUrl);
  await old.acquire('k');
  await old.kill();
  await until(async () => (await server.call('PUBSUB', 'CHANNELS')).length === 0);
  await server.call('ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all', denial);
  const locks = app(`redis://app:secret@127.0.0.1:${server.port}`, eager);
  await expect(locks.acquire('k')).rejects.toThrow(cause);

  await server.call('ACL', 'SETUSER', 'app', '+@all');
  await granting(locks);
  expect(await locks.tryAcquire('k')).toBeNull();
});

it('migrates every shard of a Cluster, though the old process listens on one node', async () => {
  const options = { replicas: 0, nodeTimeout: 60_000 };
  const server = afterTest(await startCluster(options), (started) => started.stop());
  const old = await released(`${server.url}?restartGrace=0`);
  const keys = ['k', 'order:1', 'order:2'];
  for (const key of keys) await old.acquire(key);
  const locks = app(server.url, eager);
  await locks.ping();
  for (const key of keys) await expect(locks.acquire(key)).rejects.toMatchObject(OLD_PROCESS);

  await old.kill();
  await until(() => locks.withLock(range(30).map(String), () => true));
  for (const key of keys) expect(await locks.tryAcquire(key)).toBeNull();
}, 120_000);

it('shows the old locks to an operator who comes first, or says why it cannot', async () => {
  const server = await redis();
  const old = await released(server.eagerUrl);
  const token = await old.acquire('k');
  const locks = app(server.eagerUrl);
  await expect(locks.inspect('k')).rejects.toMatchObject(OLD_PROCESS);
  await expect(locks.forceRelease('k')).rejects.toMatchObject(OLD_PROCESS);

  await old.kill();
  await until(async () => (await server.call('PUBSUB', 'CHANNELS', '*inbox*')).length === 0);
  const listed = [];
  for await (const lock of app(server.eagerUrl).list()) listed.push(lock);
  expect(listed).toMatchObject([{ key: 'k', holders: [{ token }] }]);
  expect(await locks.forceRelease('k')).toBe(true);
  await locks.withLock('k', () => {}, { wait: 0 });
});
