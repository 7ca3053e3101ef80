import { Redis } from 'ioredis';
import { sleep, until } from '../../support/until.js';
import { afterTest, app, bare, commandCounts, HASH, lockFields, range, redis } from './fixture.js';

const matching = (pattern: string) => expect.stringMatching(new RegExp(`^${pattern}$`));

describe('format 2', () => {
  it('stores a sole holder in one field, and several claims as a linked list', async () => {
    const server = await redis();
    const client = afterTest(new Redis(server.url), (opened) => opened.disconnect());
    const store = bare(server.url);
    const { session } = store;
    const holder = store.claim('k');
    const waiter = store.claim('k', { mode: 'read', tokenSpan: 5, note: 'a\n"note"' });
    const token = await store.hold(holder);
    const run = /run_id:(\w{12})/.exec(await client.info('server'))![1];
    const own = {
      '~format': matching('2: .*'),
      '~state': matching(`\\d{16} ${run} open`),
      '~fence': `${token}`,
    };
    const record = `${session}:1 ${token} \\d{13} \\d{13} w1 1 1 \\[7,"a host"]`;
    expect(await client.hgetall(HASH)).toEqual({ ...own, k: matching(record) });

    await store.acquire(waiter);
    const id = await client.hget(HASH, '~fence');
    const note = String.raw`"a\\n\\"note\\""`;
    expect(await client.hgetall(HASH)).toEqual({
      ...own,
      '~fence': id,
      k: matching(`\\* ${id} w1 1 ${token} \\d{13} ${session}:1 ${session}:2 ${session}:2 -`),
      [`~${id}:${session}:1 k`]: matching(`- ${session}:2 ${record}`),
      [`~${id}:${session}:2 k`]: matching(
        `${session}:1 - ${session}:2 wait 60000 \\d{13} r1 1 5 \\[7,"a host",${note}]`,
      ),
      [`~${id}:${session} k`]: matching('1 \\d{13} \\d+'),
    });
    expect((await client.keys('*')).sort()).toEqual(['lock:~fence', HASH]);
    expect(await client.pttl(HASH)).toBe(-1);
    const channels = () => client.pubsub('CHANNELS');
    await until(async () => (await channels()).length);
    expect(await channels()).toEqual([`lock:~session:${session}`]);
  });

  it('honours a lock and a fence that another process wrote', async () => {
    const server = await redis();
    const record = 'abcdef012345:9 42 9999999999999 1700000000000 w3 2 1 [12,"other"]';
    await server.call('HSET', HASH, 'k', record, '~fence', '4000000000000000');
    const locks = app(server.eagerUrl);
    expect((await locks.acquire('k', { permits: 3 })).token).toBeGreaterThan(4e15);
    const { holders } = await locks.inspect('k');
    expect(holders).toMatchObject([{ host: 'other', pid: 12, token: 42 }, { pid: process.pid }]);
    expect(await app(server.eagerUrl).tryAcquire('k', { permits: 3 })).toBeNull();
  });

  it("keeps keys that look like the store's own fields apart from them", async () => {
    const server = await redis();
    const locks = app(server.eagerUrl);
    const keys = ['* 1', '-', 'k', '~', '~1:ab:1 k', '~epoch:1', '~fence', '~state', '~~fence'];
    for (const key of [...keys, ...keys]) await locks.acquire(key, { mode: 'read' });
    const listed = [];
    for await (const { key, holders } of locks.list()) listed.push([key, holders.length]);
    expect(listed.sort()).toEqual(keys.map((key) => [key, 2]));
  });

  it("is not blocked by any key at a lock's name, and leaves it alone", async () => {
    const writes = [
      ['SET', 'text'],
      ['HSET', 'field', 'value'],
      ['RPUSH', 'item'],
      ['SADD', 'member'],
      ['ZADD', '1', 'member'],
      ['XADD', '*', 'field', 'value'],
    ] as const;
    const server = await redis();
    const locks = app(server.eagerUrl);
    for (const [i, [write, ...rest]] of writes.entries())
      await server.call(write, `lock:${i}`, ...rest);
    const dump = () => Promise.all(writes.map((_, i) => server.call('DUMP', `lock:${i}`)));
    const before = await dump();
    for (const i of writes.keys()) expect(await locks.withLock(`${i}`, () => 'ran')).toBe('ran');
    expect(await dump()).toEqual(before);
  });
});

describe('cost', () => {
  /** The fewest of some rounds, since a sweep or a look for old processes may fall into any. */
  async function commandsOf(
    server: Awaited<ReturnType<typeof redis>>,
    round: () => Promise<unknown>,
  ) {
    const totals: number[] = [];
    for (let i = 0; i < 8; i++) {
      await server.call('CONFIG', 'RESETSTAT');
      await round();
      const counts = Object.entries(await commandCounts(server));
      const ours = counts.filter(
        ([name]) => !/^(config|hello|client|info|ping|subscribe)/.test(name),
      );
      totals.push(ours.reduce((sum, [, calls]) => sum + calls, 0));
    }
    return Math.min(...totals);
  }

  it('is two scripts and five commands in them for a lone lock', async () => {
    const server = await redis();
    const locks = app(server.eagerUrl);
    expect(await commandsOf(server, () => locks.withLock('k', () => {}))).toBe(7);
  });

  it('is at most 22 commands to queue and be handed a lock by another process', async () => {
    const server = await redis();
    const stores = [bare(server.url), bare(server.url), bare(server.url)];
    const line = stores.map((store) => ({ store, claim: store.claim('k') }));
    for (const { store, claim } of line) await store.acquire(claim);
    const passOn = async () => {
      const { store, claim } = line.shift()!;
      await store.release(claim, 0);
      line.push({ store, claim: store.claim('k') });
      await store.acquire(line[2].claim);
    };
    expect(await commandsOf(server, passOn)).toBeLessThanOrEqual(22);
  });

  it('leaves no field behind, after many keys and every kind of claim', async () => {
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
    await until(async () => (await lockFields(server)).length === 0);
    expect(await server.call('DBSIZE')).toBe(2);
  });

  it('runs no script while it holds nothing', async () => {
    const server = await redis();
    await app(server.url, { restartGrace: 200 }).withLock('k', () => sleep(200));
    await sleep(300);
    await server.call('CONFIG', 'RESETSTAT');
    await sleep(1500);
    expect((await commandCounts(server)).evalsha).toBeUndefined();
  });
});

describe('the sweep', () => {
  it('removes every kind of claim that a dead process left, in pages, and no other', async () => {
    const server = await redis();
    const dead = bare(server.url);
    const claims = [
      ...range(3000).map((i) => dead.claim(`sole:${i}`, { ttl: 1500 })),
      ...range(500).map(() => dead.claim('read', { mode: 'read', ttl: 1500 })),
      ...range(500).map(() => dead.claim('queue', { ttl: 1500 })),
      dead.claim('long'),
    ];
    await Promise.all(claims.map((claim) => dead.acquire(claim)));
    await dead.close();
    await server.call('HSET', HASH, '~evicted:ab:1', '1', '~7:ab:1 gone', 'left by an HDEL');
    await sleep(2100);

    const live = app(server.eagerUrl);
    await server.call('CONFIG', 'RESETSTAT');
    await until(
      async () => {
        await live.withLock('traffic', () => {});
        return (await lockFields(server)).length === 1;
      },
      { interval: 100, timeout: 40_000 },
    );
    expect(await lockFields(server)).toEqual(['long']);
    expect((await commandCounts(server)).hscan).toBeGreaterThan(3000 / 150);
  });

  it('removes lingering locks and unused tickets after the last request', async () => {
    const server = await redis();
    const store = bare(server.url);
    const claims = range(1000).map((i) => store.claim(`k${i}`));
    await Promise.all(claims.map((claim) => store.acquire(claim)));
    const leave = (i: number) =>
      i % 2 ? store.release(claims[i], 300) : store.transfer(claims[i], 'a'.repeat(32), 300);
    await Promise.all(range(1000).map(leave));
    await until(async () => (await lockFields(server)).length === 0, { interval: 100 });
  });

  it('removes waiters that fell silent long ago behind a live holder', async () => {
    const server = await redis();
    const [holder, dead] = [bare(server.url), bare(server.url)];
    await holder.hold(holder.claim('k'));
    await dead.acquire(dead.claim('k'));
    await dead.close();
    const proof = (await lockFields(server)).find((field) => field.endsWith(`${dead.session} k`))!;
    await server.call('HSET', HASH, proof, `1 ${Date.now() - 61_000} 0`);
    await app(server.eagerUrl).withLock('traffic', () => {});
    await until(async () => (await lockFields(server)).join() === 'k');
  });
});
