import { startSentinel, type SentinelOptions } from '../../support/servers/sentinel.js';
import { until } from '../../support/until.js';
import { afterTest, app, queued, STORE_ERROR } from './fixture.js';

const sentinel = async (options?: SentinelOptions) =>
  afterTest(await startSentinel(options), (server) => server.stop());

it('keeps held locks and waiters through a failover', async () => {
  const server = await sentinel({ password: 'se+cret' });
  const [a, b] = [app(server.url), app(server.url)];
  const lock = await until(() => a.acquire('k', { ttl: '5m' }));
  const next = b.acquire('k', { wait: '2m' });
  await queued(a, 'k', 1);

  await server.failover();
  await until(() => a.withLock('other', () => true));
  expect(lock.held).toBe(true);
  expect((await a.inspect('k')).holders).toMatchObject([{ token: lock.token }]);
  await lock.release();
  expect((await next).token).toBeGreaterThan(lock.token);
}, 120_000);

it('follows a failover that leaves the old primary running', async () => {
  const server = await sentinel();
  const a = app(server.url);
  const lock = await until(() => a.acquire('k', { ttl: '5m' }));
  const heir = await server.replica();
  await server.sentinels[0].call('SENTINEL', 'FAILOVER', server.masterName);
  await until(async () => (await server.primary()) === heir);

  const hasItOnHeir = () => a.withLock('other', () => heir.call('HEXISTS', 'lock:~locks', 'other'));
  await until(async () => (await hasItOnHeir()) && (await heir.call('ROLE'))[0] === 'master');
  expect(await app(server.url).tryAcquire('k')).toBeNull();
  expect(lock.held).toBe(true);
}, 120_000);

it('finds the primary again after a long time with no sentinel', async () => {
  const server = await sentinel({ downAfter: 30_000 });
  const a = app(server.url, { restartGrace: 0 }, 2000);
  await until(() => a.withLock('k', () => true));
  await Promise.all(server.sentinels.map((node) => node.kill()));
  await server.nodes[0].call('CLIENT', 'KILL', 'TYPE', 'normal');
  await expect(a.acquire('k')).rejects.toMatchObject(STORE_ERROR);
  await server.sentinels[2].restart();
  await until(() => a.withLock('k', () => true));
}, 120_000);

it('goes on without a lost replica only while the sentinels vouch for the primary', async () => {
  const server = await sentinel({ downAfter: 30_000 });
  const a = app(server.url, { restartGrace: 0 }, 2000);
  await until(() => a.withLock('k', () => true));
  const [replica, silenced] = [await server.replica(), server.sentinels.slice(1)];

  silenced.forEach((node) => node.freeze());
  await until(() => app(server.url, { restartGrace: 0 }, 2000).withLock('k', () => true));
  await replica.kill();
  await expect(a.acquire('k')).rejects.toMatchObject(STORE_ERROR);
  const newcomer = app(server.url, { restartGrace: 0 });
  await expect(newcomer.acquire('k')).rejects.toThrow('replicas');

  silenced.forEach((node) => node.thaw());
  await until(() => a.withLock('k', () => true));
  await until(() => newcomer.withLock('k', () => true));
}, 120_000);
