import { hasReplica } from '../../support/servers/redis.js';
import { until } from '../../support/until.js';
import { app, bare, BUSY, proxyTo, queued, redis, STORE_ERROR } from './fixture.js';

const eager = { restartGrace: 0 };

async function replicated() {
  const primary = await redis();
  const stream = await proxyTo(primary.port);
  const replica = await redis({ config: [`replicaof 127.0.0.1 ${stream.port}`] });
  await until(() => hasReplica(primary.nodes[0]));
  return { primary, stream, replica };
}

it('undoes a grant, and fails a renewal, that the replica does not acknowledge', async () => {
  const { primary, stream } = await replicated();
  const locks = app(primary.url, eager, 2000);
  const held = await until(() => locks.acquire('held'));
  stream.freeze();
  await Promise.all([
    expect(locks.acquire('k')).rejects.toMatchObject(STORE_ERROR),
    expect(held.extend('1m')).rejects.toMatchObject(STORE_ERROR),
  ]);
  await until(async () => !(await primary.call('HEXISTS', 'lock:~locks', 'k')));
  stream.thaw();
  await until(() => locks.withLock('k', () => true));
});

it('has a granted lock on the replica that is promoted', async () => {
  const { primary, replica } = await replicated();
  const lock = await app(primary.url, eager).acquire('k');
  await primary.kill();
  await replica.call('REPLICAOF', 'NO', 'ONE');
  const b = app(replica.url, eager);
  await expect(b.acquire('k', { wait: 0 })).rejects.toMatchObject(BUSY);
  expect((await b.acquire('other')).token).toBeGreaterThan(lock.token);
});

it('only wakes a waiter, who must confirm the hand-over with its own write', async () => {
  const { primary } = await replicated();
  const [a, b] = [app(primary.url, eager), bare(primary.url)];
  const lock = await a.acquire('k');
  const waiter = b.claim('k');
  await b.acquire(waiter);
  await queued(a, 'k', 1);
  await lock.release();
  expect(await until(() => b.heard[0])).toEqual(['wake', waiter.id]);
  expect(await b.acquire(waiter)).toMatchObject({ status: 'granted' });
});

it('writes again, and does not just WAIT again, after a broken connection', async () => {
  const { primary, stream } = await replicated();
  const proxy = await proxyTo(primary.port);
  const store = bare(proxy.url, 2000);
  await until(() => store.acquire(store.claim('warm-up')));
  stream.freeze();
  const dropped = proxy.dropNextReply({ request: 'wait', reply: /^:0/ });
  await expect(store.acquire(store.claim('k'))).rejects.toThrow();
  await dropped;
});

it('grants nothing for a while after losing its replica, in a new process too', async () => {
  const { primary, replica } = await replicated();
  await replica.kill();
  await until(async () => (await primary.call('INFO')).includes('connected_slaves:0'));
  const lostAt = performance.now();
  const locks = app(primary.url, { ...eager, replicaLossDelay: '3s' }, 1000);
  await expect(locks.acquire('k')).rejects.toThrow('replicas');
  await until(() => locks.withLock('k', () => true), { interval: 100 });
  expect(performance.now() - lostAt).toBeGreaterThanOrEqual(2990);
  expect(await app(primary.url).withLock('k', () => 'ran')).toBe('ran');
});

it('waits for as many replicas as it is told to', async () => {
  const { primary, stream } = await replicated();
  const demanding = app(primary.url, { ...eager, replicas: 2 }, 1000);
  await expect(demanding.acquire('a')).rejects.toMatchObject(STORE_ERROR);
  stream.freeze();
  expect(await app(primary.url, { ...eager, replicas: 0 }).withLock('b', () => 'ran')).toBe('ran');
});

it('lets a holder reclaim on a promoted replica that never had its lock', async () => {
  const { primary, stream, replica } = await replicated();
  let port = primary.port;
  const address = await proxyTo(async () => ({ host: '127.0.0.1', port }));
  stream.refuse();
  const lock = await app(address.url, { ...eager, replicas: 0 }).acquire('k');
  await primary.kill();
  await replica.call('REPLICAOF', 'NO', 'ONE');
  expect(await replica.call('HEXISTS', 'lock:~locks', 'k')).toBe(0);
  port = replica.port;
  expect(await app(replica.url).tryAcquire('k')).toBeNull();
  expect(lock.held).toBe(true);
});
