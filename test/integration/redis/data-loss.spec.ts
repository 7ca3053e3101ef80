import { Redis } from 'ioredis';
import { sleep, until } from '../../support/until.js';
import { afterTest, app, bare, HASH, queued, range, redis } from './fixture.js';

const LONG = { ttl: '10m' };
const KEYS = range(30).map((i) => `k${i}`);

type Server = Awaited<ReturnType<typeof redis>>;

const FILL =
  "for i = 1, 500 do redis.call('SET', ARGV[1] .. i, string.rep('x', 1000), 'EX', 3600) end";

/** Writes cache entries until Redis has evicted several times what it can hold. */
async function overfill(server: Server) {
  const client = afterTest(new Redis(server.url), (opened) => opened.disconnect());
  for (const round of range(60)) await client.eval(FILL, 0, `cache:${round}:`);
  expect(await client.info('stats')).toMatch(/evicted_keys:\d{5}/);
}

/** Holds 30 locks through `event`, while another process tries to take them. */
async function keepsOthersOut(server: Server, event: () => Promise<unknown>) {
  await app(server.eagerUrl).withLock('first', () => {});
  const [a, b] = [app(server.url), app(server.url)];
  const held = await Promise.all(KEYS.map((key) => a.acquire(key, LONG)));
  await event();
  expect(await Promise.all(KEYS.map((key) => b.tryAcquire(key)))).toEqual(KEYS.map(() => null));
  expect(held.filter((lock) => !lock.held)).toEqual([]);
  await Promise.all(held.map((lock) => lock.release()));
  expect((await b.acquire('k0')).token).toBeGreaterThan(held[0].token);
}

it.each(['volatile-lru', 'volatile-ttl', 'allkeys-lru', 'allkeys-random'])(
  'lets no second holder in when a full cache evicts by %s',
  async (policy) => {
    const server = await redis({ config: ['maxmemory 4mb', `maxmemory-policy ${policy}`] });
    await keepsOthersOut(server, () => overfill(server));
  },
);

it('lets no second holder in after FLUSHALL, or after two in a row', async () => {
  const server = await redis();
  await keepsOthersOut(server, async () => {
    await server.call('FLUSHALL');
    await until(() => server.call('HEXISTS', HASH, 'k29'));
    await server.call('FLUSHALL');
  });
});

it('serves the waiters of a reclaimed lock', async () => {
  const server = await redis();
  const [a, b] = [app(server.eagerUrl), app(server.url)];
  const lock = await a.acquire('k', { ...LONG, note: 'kept' });
  const calls = range(3).map(() => b.withLock('k', () => lock.held, { wait: '30s' }));
  await queued(a, 'k', 3);
  await server.call('FLUSHALL');
  await queued(a, 'k', 3);
  expect((await b.inspect('k')).holders).toMatchObject([{ token: lock.token, note: 'kept' }]);
  await lock.release();
  expect(await Promise.all(calls)).toEqual([false, false, false]);
});

it('takes a fence that has gone back for a loss, where no connection broke', async () => {
  const server = await redis();
  const a = app(server.url);
  await app(server.eagerUrl).withLock('first', () => {});
  await a.withLock('first', () => {});
  await server.call('COPY', HASH, 'snapshot');
  const lock = await a.acquire('k', LONG);
  await server.call('RENAME', 'snapshot', HASH);
  await until(() => server.call('HEXISTS', HASH, 'k'));
  expect(await app(server.eagerUrl).tryAcquire('k')).toBeNull();
  expect(lock.held).toBe(true);
});

it('prolongs the grace period for as long as holders keep coming', async () => {
  const server = await redis();
  const store = bare(server.url, 6000, { restartGrace: 60_000 });
  await app(server.eagerUrl).withLock('first', () => {});
  const claim = store.claim('k');
  const token = await store.hold(claim);
  await server.call('FLUSHALL');
  const retryIn = async () => ((await store.acquire(store.claim('other'))) as any).retryIn;
  await retryIn();
  const [generation, run] = (await server.call('HGET', HASH, '~state')).split(' ');
  await server.call('HSET', HASH, '~state', `${generation} ${run} ${Date.now() - 45_000}`);
  const [renewed, pause] = await Promise.all([store.renew(claim, 60_000, token), retryIn()]);
  expect([renewed, pause]).toEqual([60_000, 30_000]);
});

it('names the cause when the hash is lost again and again', async () => {
  const server = await redis();
  const store = bare(server.url, 6000, { restartGrace: 60_000 });
  const ask = () => server.call('DEL', HASH).then(() => store.acquire(store.claim('k')));
  for (let i = 0; i < 5; i++) expect(await ask()).toMatchObject({ status: 'later' });
  await expect(ask().then(ask)).rejects.toThrow('keeps losing the locks');
});

describe('token spans', () => {
  const SPAN = 3_600_000_000;

  it('stay reserved through a flush, though their lock was released', async () => {
    const server = await redis();
    const [a, b] = [bare(server.url), bare(server.url, 6000, { restartGrace: 2000 })];
    const claim = a.claim('k', { tokenSpan: SPAN });
    const token = await a.hold(claim);
    await a.release(claim, 0);
    await sleep(1100);
    await server.call('FLUSHALL');
    expect(await b.hold(b.claim('k'))).toBeGreaterThanOrEqual(token + SPAN);
  });

  it('do not add up over keys, so that the fence stays near the clock', async () => {
    const server = await redis();
    const store = bare(server.url);
    const tokens = [];
    for (const i of range(20))
      tokens.push(await store.hold(store.claim(`k${i}`, { tokenSpan: SPAN })));
    expect(tokens[19] - tokens[0]).toBeLessThan(2 * SPAN);
  });

  it.each(['lapse', 'share', 'queue'])('stay reserved when holders %s', async (how) => {
    const server = await redis();
    const [a, b] = [bare(server.url), bare(server.url)];
    const mode = how === 'share' ? 'read' : 'write';
    const claim = a.claim('k', { tokenSpan: SPAN, mode, ttl: how === 'lapse' ? 50 : 60_000 });
    const token = await a.hold(claim);
    const next = b.claim('k', { mode });
    await b.acquire(next);
    if (how === 'queue') await a.release(claim, 0);
    await a.close();
    const grant = await until(async () => ((await b.acquire(next)) as any).token);
    expect(grant).toBeGreaterThanOrEqual(token + SPAN);
  });
});
