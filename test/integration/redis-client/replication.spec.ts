import { join } from 'node:path';
import { executable } from '../../support/programs.js';
import { startCluster } from '../../support/servers/cluster.js';
import { startSentinel } from '../../support/servers/sentinel.js';
import { sleep, until } from '../../support/until.js';
import { afterTest, app, commandCounts, proxyTo, range, redis } from '../redis/fixture.js';
import { STORE_ERROR } from '../redis/fixture.js';
import { eager, isLoading, reload, replicated } from './fixture.js';
import { service } from './service.js';

/** Longer than any test, so that none passes by waiting for it. */
const NEVER = { ...eager, replicaLossDelay: '10m' } as const;

it('fails no call while its replica reloads, and waits for it again afterwards', async () => {
  const { primary, stream, replica } = await replicated();
  const locks = app(primary.url, NEVER);
  const held = await locks.acquire('held');
  await reload(replica.nodes[0], primary.nodes[0]);
  await Promise.all([locks, app(primary.url, NEVER)].map((one) => one.withLock('k', () => {})));
  await held.extend('1m');
  expect(await isLoading(replica.nodes[0])).toBe(true);

  await replica.call('CONFIG', 'SET', 'key-load-delay', 0).catch(() => {});
  await until(async () => {
    await primary.call('CONFIG', 'RESETSTAT');
    await locks.withLock('k', () => {});
    return !(await isLoading(replica.nodes[0])) && (await commandCounts(primary)).wait;
  });
  stream.freeze();
  await expect(locks.acquire('k')).rejects.toMatchObject(STORE_ERROR);
});

it('shares each WAIT among the calls that came during the last one', async () => {
  const { primary, stream } = await replicated();
  const { url, commands } = await service(primary.port);
  const locks = app(url, NEVER);
  await locks.withLock('k', () => {});
  stream.delay(75);
  commands.length = 0;
  const startedAt = performance.now();
  await Promise.all(
    range(50).map((i) => sleep(20 * i).then(() => locks.withLock(`k${i}`, () => {}))),
  );
  const waits = commands.filter((name) => name === 'wait').length;
  expect(waits).toBeLessThan(25);
  expect(waits).toBeLessThanOrEqual((performance.now() - startedAt) / 150 + 1);
});

it('goes on without a replica that follows but is too slow to wait for', async () => {
  const { primary, stream } = await replicated();
  const locks = app(primary.url, NEVER);
  await locks.withLock('k', () => {});
  stream.delay(600);
  for (const key of range(5)) await locks.withLock(`k${key}`, () => {});
  stream.refuse();
  await until(() => locks.withLock('k', () => false).catch(() => true));
});

it('counts the delay anew when a replica that came back is lost again', async () => {
  const { primary, stream } = await replicated();
  const locks = app(primary.url, NEVER, 1000);
  const lossTime = async () => Number((await primary.call('GET', 'lock:~replicas')).split(' ')[2]);
  await until(() => locks.withLock('k', () => true));
  stream.refuse();
  await expect(locks.acquire('k')).rejects.toMatchObject(STORE_ERROR);
  await until(lossTime);
  stream.heal();
  await until(() => locks.withLock('k', () => true));
  expect(await lossTime()).toBe(0);
});

it('takes a backup for no replica', async () => {
  const server = await redis();
  const node = server.nodes[0];
  const file = join(node.folder, 'backup.rdb');
  await node.exec(executable('redis-cli'), ['-p', `${server.port}`, '--rdb', file]);
  expect(await server.call('INFO')).toContain('repl_backlog_active:1');
  expect(await app(server.url, NEVER).withLock('k', () => 'ran')).toBe('ran');
});

it('leaves an old primary that is still up when its address leads elsewhere', async () => {
  const { primary, replica } = await replicated();
  let { port } = primary;
  const address = await proxyTo(async () => ({ host: '127.0.0.1', port }));
  const locks = app(address.url, NEVER, 1000);
  await until(() => locks.withLock('k', () => true));
  await replica.call('REPLICAOF', 'NO', 'ONE');
  port = replica.port;
  const lock = await until(() => locks.tryAcquire('moved'));
  expect((await app(replica.url).inspect('moved')).holders).toMatchObject([{ token: lock.token }]);
});

it.each(['dies', 'hangs', 'stays up'])(
  'keeps a lock that a lagging replica lacks when that is promoted, and the old primary %s',
  async (fate) => {
    const { primary, stream, replica } = await replicated();
    let { port } = primary;
    const address = await proxyTo(async () => ({ host: '127.0.0.1', port }));
    const a = app(address.url, eager, 20_000);
    await a.withLock('first', () => {});
    stream.delay(900);
    await a.withLock('first', () => {});
    const lock = await a.acquire('k', { ttl: '5m' });
    await replica.call('REPLICAOF', 'NO', 'ONE');
    if (fate === 'dies') await primary.kill();
    if (fate === 'hangs') primary.freeze();
    port = replica.port;
    expect(await app(address.url, { restartGrace: 3000 }).tryAcquire('k')).toBeNull();
    expect(lock.held).toBe(true);
  },
);

it('is served under Sentinel though one sentinel sees the primary as down', async () => {
  const server = afterTest(await startSentinel({ downAfter: 30_000 }), (one) => one.stop());
  const [doubter] = server.sentinels;
  await doubter.call('SENTINEL', 'SET', server.masterName, 'down-after-milliseconds', 200);
  // It gets an error for each PING that it sends under this name.
  await doubter.call('SENTINEL', 'SET', server.masterName, 'rename-command', 'PING', 'NOTHING');
  await until(async () =>
    (await doubter.call<string[]>('SENTINEL', 'MASTER', server.masterName)).includes(
      's_down,master',
    ),
  );
  const locks = app(server.url, eager);
  await locks.withLock('k', () => {});

  const replica = await server.replica();
  replica.freeze();
  await locks.withLock('k', () => {});
  await replica.kill();
  await app(server.url, eager).withLock('k', () => {});
}, 120_000);

it('is served under Sentinel while the run id is hidden, or new to the sentinels', async () => {
  const server = afterTest(await startSentinel({ downAfter: 30_000 }), (one) => one.stop());
  const primary = await server.primary();
  await primary.call('ACL', 'SETUSER', 'app', 'on', '>pw', '~*', '&*', '+@all', '-@dangerous');
  await app(server.url.replace('//', '//app:pw@'), eager).withLock('k', () => {});

  // By default it takes them up to 10 s to read it, after a restart and after a failover.
  for (const one of server.sentinels) await one.call('SENTINEL', 'DEBUG', 'INFO-PERIOD', 600_000);
  await primary.restart();
  await app(server.url, eager).withLock('k', () => {});
}, 120_000);

it('frees the keys that were released on the old primary during a planned failover', async () => {
  const server = afterTest(await startSentinel({ downAfter: 30_000 }), (one) => one.stop());
  const locks = app(server.url, eager);
  const keys = range(20).map((i) => `k${i}`);
  const held = await Promise.all(keys.map((key) => locks.acquire(key, { ttl: '5m' })));
  const closing = app(server.url, eager);
  const last = await closing.acquire('last', { ttl: '5m' });
  const heir = await server.replica();
  await server.sentinels[0].call('SENTINEL', 'FAILOVER', server.masterName);
  await until(async () => (await heir.call('ROLE'))[0] === 'master', { interval: 0 });
  await Promise.all([last, ...held].map((lock) => lock.release()));
  await closing.close();

  const other = app(`redis://127.0.0.1:${heir.port}`, eager);
  await until(() => other.withLock([...keys, 'last'], () => true, { wait: 0 }));
}, 120_000);

it('asks all six primaries of a Cluster when one loses its replica', async () => {
  const server = await startCluster({ primaries: 6, nodeTimeout: 60_000 });
  afterTest(server, () => server.stop());
  const apps = [app(server.url, eager), app(server.url, { ...eager, prefix: '{own}:' })];
  const lockAll = () =>
    Promise.all(apps.map((one) => one.withLock(range(20).map(String), () => {})));
  await lockAll();
  await Promise.all(server.nodes.slice(6).map((node) => node.kill()));
  await lockAll();
}, 120_000);
