import { Cluster } from 'ioredis';
import { startCluster, type ClusterOptions } from '../../support/servers/cluster.js';
import { sleep, until } from '../../support/until.js';
import { afterTest, app, lockFields, proxyTo, queued, range, STORE_ERROR } from './fixture.js';

const eager = { restartGrace: 0 };
const STEADY = { nodeTimeout: 60_000 };

/** The hash that holds the lock of `k`. */
const NAME = 'lock:{dj}~locks';

const cluster = async (options?: ClusterOptions) =>
  afterTest(await startCluster(options), (server) => server.stop());

it('spreads keys evenly over the hash tags of the stored format, from a URL or a client', async () => {
  const server = await cluster({ ...STEADY, replicas: 0 });
  const seeds = [{ host: '127.0.0.1', port: server.port }];
  const client = afterTest(new Cluster(seeds, { keyPrefix: 'lo' }), (made) => made.disconnect());
  const [a, b] = [app(client, { ...eager, prefix: 'ck:' }), app(server.url, eager)];
  const keys = [...range(990).map((i) => `order:${i}`), 'k', '}', '{}', '{a}', '😀'];
  await a.acquire(keys);
  expect(await b.tryAcquire('{}')).toBeNull();

  const examples = { dj: ['k', '😀'], dt: ['order:1'], ly: ['order:2'] };
  const primaries = new Set();
  for (const [tag, expected] of Object.entries(examples)) {
    const primary = await server.primaryOf(`{${tag}}`);
    const fields = await lockFields(primary, `lock:{${tag}}~locks`);
    expect(fields.length).toBeGreaterThan(250);
    expect(fields).toEqual(expect.arrayContaining(expected));
    primaries.add(primary);
  }
  expect(primaries.size).toBe(3);

  const listed = [];
  for await (const { key } of b.list()) listed.push(key);
  expect(listed.sort()).toEqual(keys.sort());
  expect(await app(server.url, { ...eager, prefix: '{app}:' }).withLock(keys, () => 'ran')).toBe(
    'ran',
  );
  expect((await app(server.url).diagnose()).filter(({ severity }) => severity !== 'ok')).toEqual(
    [],
  );
  await expect(app(`redis://127.0.0.1:${server.port}`).acquire('k')).rejects.toThrow(
    'redis+cluster',
  );
});

it('keeps held locks and waiters while their slot moves, one name at a time', async () => {
  const server = await cluster({ ...STEADY, replicas: 0 });
  const [a, b] = [app(server.url, eager, 20_000), app(server.url, eager, 20_000)];
  const lock = await a.acquire('k', { ttl: '5m' });
  const next = b.acquire('k', { wait: '1m' });
  await queued(a, 'k', 1);

  const from = await server.primaryOf(NAME);
  const to = server.nodes.find((node) => node !== from)!;
  const slot = await from.call('CLUSTER', 'KEYSLOT', NAME);
  const [fromId, toId] = [await from.call('CLUSTER', 'MYID'), await to.call('CLUSTER', 'MYID')];
  await to.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId);
  await from.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId);
  const tries = [];
  for (const name of await from.call<string[]>('CLUSTER', 'GETKEYSINSLOT', slot, 100)) {
    await from.call('MIGRATE', '127.0.0.1', to.port, name, 0, 5000);
    tries.push(app(server.url, eager, 20_000).tryAcquire('k'));
    await sleep(100);
  }
  for (const node of new Set([to, ...server.nodes])) {
    await node.call('CLUSTER', 'SETSLOT', slot, 'NODE', toId);
  }

  expect(await Promise.all(tries)).toEqual([null, null]);
  await lock.extend('5m');
  expect(lock.held).toBe(true);
  await lock.release();
  expect((await next).token).toBeGreaterThan(lock.token);
  expect(await to.call('HEXISTS', NAME, 'k')).toBe(1);
});

it('connects again when an address led to another primary for a moment', async () => {
  const server = await cluster({ ...STEADY, replicas: 0 });
  const right = await server.primaryOf(NAME);
  const wrong = server.nodes.find((node) => node !== right)!;
  let behindAddress = right;
  const address = await proxyTo(async () => ({ host: '127.0.0.1', port: behindAddress.port }));
  const natMap = { [`127.0.0.1:${right.port}`]: { host: '127.0.0.1', port: address.port } };
  const seeds = [{ host: '127.0.0.1', port: wrong.port }];
  const a = app(new Cluster(seeds, { natMap, lazyConnect: true }), eager);
  const lock = await a.acquire('k', { ttl: '5m' });

  // As when a name still resolves to a pod's old address, which another node has got.
  behindAddress = wrong;
  address.cut();
  const extending = lock.extend('5m');
  await until(async () => (await wrong.call('INFO', 'errorstats')).includes('errorstat_MOVED'));
  behindAddress = right;
  await extending;
  await lock.release();
  expect(await a.withLock('k', () => 'ran')).toBe('ran');
});

it('keeps held locks and waiters through a failover', async () => {
  const server = await cluster();
  const [a, b] = [app(server.url), app(server.url)];
  const lock = await until(() => a.acquire('k', { ttl: '5m' }));
  const next = b.acquire('k', { wait: '2m' });
  await queued(a, 'k', 1);

  await server.failover(await server.primaryOf(NAME));
  await until(() => a.withLock(range(100).map(String), () => true));
  expect(lock.held).toBe(true);
  expect((await a.inspect('k')).holders).toMatchObject([{ token: lock.token }]);
  await lock.release();
  expect((await next).token).toBeGreaterThan(lock.token);
}, 120_000);

it('goes on without a lost replica only while the other primaries vouch for its own', async () => {
  const server = await cluster(STEADY);
  const a = app(server.url, eager, 2000);
  await until(() => a.withLock('k', () => true));
  const primary = await server.primaryOf(NAME);
  const others = (await server.primaries()).filter((node) => node !== primary);

  others.forEach((node) => node.freeze());
  await server.replicaOf(primary).kill();
  await expect(a.acquire('k')).rejects.toMatchObject(STORE_ERROR);
  await expect(a.acquire('k')).rejects.toMatchObject(STORE_ERROR);

  others.forEach((node) => node.thaw());
  await until(() => a.withLock('k', () => true));
}, 120_000);
