import { inspect } from 'node:util';
import { redisStore, type RedisCredentials } from 'nestjs-distributed-lock/redis';
import { redlockStore } from 'nestjs-distributed-lock/redlock';
import { startCluster } from '../../support/servers/cluster.js';
import type { RedisNode } from '../../support/servers/redis.js';
import { startRedlockNodes } from '../../support/servers/redlock.js';
import { until } from '../../support/until.js';
import { afterTest, app, redis } from '../redis/fixture.js';
import { problemsOf, serviceOn, warningsOf } from './fixture.js';

const onAll = (nodes: RedisNode[], command: string, ...args: string[]) =>
  Promise.all(nodes.map((node) => node.call(command, ...args)));

const setPassword = (nodes: RedisNode[], password: string, user = 'app') =>
  onAll(nodes, 'ACL', 'SETUSER', user, 'on', 'resetpass', `>${password}`, '~*', '&*', '+@all');

type Options = { credentials: () => RedisCredentials; restartGrace: number };

const DEPLOYMENTS = {
  async 'one server'(options: Options) {
    const { nodes, url } = await redis({ password: 'admin' });
    return { nodes, store: redisStore(url.replace('admin', 'outdated'), options) };
  },
  async Cluster(options: Options) {
    const server = await startCluster({ password: 'admin', replicas: 0, nodeTimeout: 60_000 });
    const { nodes, url } = afterTest(server, () => server.stop());
    return { nodes, store: redisStore(url.replace(':admin@', ''), options) };
  },
  async Redlock(options: Options) {
    const server = await startRedlockNodes(3, { password: 'admin' });
    const { nodes, urls } = afterTest(server, () => server.stop());
    const anonymous = urls.map((url) => url.replace(':admin@', ''));
    return { nodes, store: redlockStore(anonymous, options) };
  },
};

it.each(Object.entries(DEPLOYMENTS))('follows a rotating password on %s', async (_, start) => {
  let password = 'first';
  const credentials = () => ({ username: 'app', password });
  const { nodes, store } = await start({ credentials, restartGrace: 1 });
  await setPassword(nodes, password);
  const locks = serviceOn(store);
  const lock = await locks.acquire('held', { ttl: '5m' });

  await setPassword(nodes, (password = 'second'));
  await onAll(nodes, 'CLIENT', 'KILL', 'USER', 'app');
  await locks.withLock(['a', 'b', 'c', 'd'], () => {});
  await lock.release();
  expect(await problemsOf(locks)).toEqual([]);
});

it('authenticates open connections again, and outlasts a failure of the function', async () => {
  const server = await redis({ password: 'admin' });
  for (const user of ['old', 'new']) await setPassword(server.nodes, 'token', user);
  let username: string | undefined = 'old';
  const credentials = async () => {
    if (!username) throw new Error('the vault is down');
    return { username, password: 'token', expiresAt: new Date(Date.now() + 1000) };
  };
  const locks = app(`redis://127.0.0.1:${server.port}`, { restartGrace: 0, credentials });
  const warnings = warningsOf(locks);
  const idsOf = async (user: string) =>
    (await server.call('CLIENT', 'LIST')).match(RegExp(`^id=\\d+(?=.* user=${user} )`, 'gm')) ?? [];
  await locks.withLock('k', () => {});
  await until(async () => (await idsOf('old')).length === 2);
  const before = await idsOf('old');

  username = undefined;
  await until(() => warnings.some((warning) => warning.includes('the vault is down')));
  await locks.withLock('k', () => {});
  username = 'new';
  await until(async () => (await idsOf('new')).length === 2 && (await idsOf('old')).length === 0);
  // Only the subscriber has to reconnect.
  expect((await idsOf('new')).filter((id) => before.includes(id as never))).toHaveLength(1);
});

it.each<[any, string]>([
  [() => Promise.reject(new Error('no role')), 'function failed: no role'],
  [() => 'hunter2', 'must give'],
  [() => ({ password: 'hunter2', expiresAt: Date.now() / 1000 }), 'milliseconds'],
])('names a mistake in credentials %#', async (credentials, problem) => {
  const locks = app((await redis()).url, { credentials }, 1000);
  const error = await locks.acquire('k').catch((reason) => reason);
  expect(error.message).toContain(problem);
  expect(inspect(error, { depth: 9 })).not.toContain('hunter2');
});

it('fails no call while the function is a moment behind a rotation', async () => {
  const server = await redis();
  await server.call('ACL', 'SETUSER', 'app', 'on', '>old', '~*', '&*', '+@all');
  let password = 'old';
  const locks = app(server.eagerUrl, { credentials: () => ({ username: 'app', password }) });
  await locks.withLock('k', () => {});
  await server.call('ACL', 'SETUSER', 'app', 'resetpass', '>new');
  await server.call('CLIENT', 'KILL', 'USER', 'app');
  await until(async () => (await server.call<unknown[]>('ACL', 'LOG')).length > 0);
  const call = locks.withLock('k', () => 'ran');
  password = 'new';
  expect(await call).toBe('ran');
});

it('names the function while it has not answered', async () => {
  const locks = app((await redis()).url, { credentials: () => new Promise(() => {}) }, 1000);
  await expect(locks.acquire('k')).rejects.toThrow('"credentials"');
});
