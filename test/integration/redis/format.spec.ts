import { Redis } from 'ioredis';
import { afterTest, app, bare, BUSY, commandCounts, range, redis } from './fixture.js';

describe('format 1', () => {
  it('stores a sole holder as a string, and several claims as a hash with two sets', async () => {
    const server = await redis();
    const store = bare(server.url);
    const { session } = store;
    const [holder, waiter] = [store.claim('k'), store.claim('k', { mode: 'read', tokenSpan: 5 })];
    const { token } = (await store.acquire(holder)) as { token: number };
    const record = await server.call('GET', 'lock:k');
    expect(record).toMatch(new RegExp(`^${session}:1 w1 ${token} \\d{13} 7 a host$`));
    const run = /run_id:(\w{12})/.exec(await server.call('INFO', 'server'))![1];
    expect(await server.call('GET', 'lock:~fence')).toBe(`${token} ${run}`);

    await store.acquire(waiter);
    const client = afterTest(new Redis(server.url), (opened) => opened.disconnect());
    expect(await client.hgetall('lock:k')).toEqual({
      '~access': 'w1',
      '~arrivals': '1',
      [`~waiting:${session}`]: '1',
      [`~alive:${session}`]: expect.stringMatching(/^\d{13} \d+$/),
      [`${session}:1`]: record,
      [`${session}:2`]: expect.stringMatching(/^\w+:2 r1 60000\/5 \d{13} 7 a host$/),
    });
    expect(await server.call('ZRANGE', 'lock:~leases:k', 0, -1)).toEqual([`${session}:1`]);
    expect(await server.call('ZRANGE', 'lock:~queue:k', 0, -1)).toEqual([`${session}:2`]);
    for (const name of ['lock:k', 'lock:~leases:k', 'lock:~queue:k']) {
      expect(await client.pttl(name)).toBeGreaterThan(0);
    }
    expect(await server.call('PUBSUB', 'CHANNELS')).toEqual([`lock:~inbox:${session}`]);
  });

  it('honours a lock and a fence that another release wrote', async () => {
    const server = await redis();
    await server.call('SET', 'lock:k', 'abcdef012345:9 w3 42 1700000000000 12 old', 'PX', 60_000);
    await server.call('SET', 'lock:~fence', '4000000000000000 0123456789ab');
    const locks = app(server.eagerUrl);
    expect((await locks.acquire('k', { permits: 3 })).token).toBe(4_000_000_000_000_001);
    const { holders } = await locks.inspect('k');
    expect(holders).toMatchObject([{ host: 'old', pid: 12, token: 42 }, { pid: process.pid }]);
  });

  it("keeps keys that look like the store's own names apart from them", async () => {
    const server = await redis();
    const locks = app(server.eagerUrl);
    const keys = ['k', '~', '~fence', '~leases:k', '~~fence'];
    await locks.acquire('k', { mode: 'read' });
    for (const key of keys) await locks.acquire(key, { mode: 'read' });
    expect(await server.call('TYPE', 'lock:~~fence')).toBe('string');
    const listed = [];
    for await (const { key } of locks.list()) listed.push(key);
    expect(listed.sort()).toEqual(keys);
  });
});

describe("a key that is not a lock, at a lock's name", () => {
  const writes = [
    ['SET', 'text'],
    ['SET', 'x'.repeat(5000)],
    ['HSET', 'field', 'value'],
    ['RPUSH', 'item'],
    ['SADD', 'member'],
    ['ZADD', '1', 'member'],
    ['XADD', '*', 'field', 'value'],
  ] as const;

  it('is reported at once and left alone, and its batch is unharmed', async () => {
    const server = await redis();
    const locks = app(server.eagerUrl);
    for (const [i, [write, ...rest]] of writes.entries())
      await server.call(write, `lock:${i}`, ...rest);
    const dump = () => Promise.all(writes.map((_, i) => server.call('DUMP', `lock:${i}`)));
    const before = await dump();

    const keys = writes.flatMap((_, i) => [`${i}`, `free${i}`]);
    const calls = keys.map((key) => locks.withLock(key, () => 'ran', { wait: Infinity }));
    const outcomes = await Promise.all(calls.map((call) => call.catch(({ reason }) => reason)));
    expect(outcomes).toEqual(writes.flatMap(() => ['foreign', 'ran']));
    for (const i of writes.keys()) expect(await locks.forceRelease(`${i}`)).toBe(false);
    expect(await dump()).toEqual(before);
    expect(await server.call('TTL', 'lock:0')).toBe(-1);
  });

  it('is waited for if it expires', async () => {
    const server = await redis();
    const locks = app(server.eagerUrl);
    await server.call('SET', 'lock:k', 'another library', 'PX', 60_000);
    await expect(locks.acquire('k', { wait: 50 })).rejects.toMatchObject({
      ...BUSY,
      reason: 'timeout',
    });
    await server.call('PEXPIRE', 'lock:k', 200);
    expect(await locks.withLock('k', () => 'ran')).toBe('ran');
  });

  it('makes a loss of the lock that it replaced', async () => {
    const server = await redis();
    const replace = async () => {
      await server.call('DEL', 'lock:k');
      await server.call('RPUSH', 'lock:k', 'item');
    };
    await expect(app(server.eagerUrl).withLock('k', replace)).rejects.toMatchObject({
      code: 'LOCK_LOST',
    });
    expect(await server.call('LRANGE', 'lock:k', 0, -1)).toEqual(['item']);
  });
});

describe('cost', () => {
  it('is two script calls for a lone lock, with no WAIT', async () => {
    const server = await redis();
    const locks = app(server.eagerUrl);
    await locks.withLock('warm-up', () => {});
    await server.call('CONFIG', 'RESETSTAT');
    for (const i of range(10)) await locks.withLock(`k${i}`, () => {});
    const { evalsha, eval: inFull, wait } = await commandCounts(server);
    expect({ evalsha, inFull, wait }).toEqual({ evalsha: 20 });
  });

  it('leaves only the fence behind, after many keys and every kind of claim', async () => {
    const server = await redis();
    const locks = app(server.eagerUrl);
    const kinds = [{}, { mode: 'read' }, { permits: 2 }] as const;
    const caller = async (index: number) => {
      for (const round of range(40)) {
        await locks.withLock(`own:${index}:${round}`, () => {});
        const options = { ...kinds[round % 3], wait: '30s' };
        await locks.withLock(`shared:${round}:${index % 64}`, () => {}, options);
      }
    };
    await Promise.all(range(256).map(caller));
    expect(await server.call('KEYS', '*')).toEqual(['lock:~fence']);
  });
});
