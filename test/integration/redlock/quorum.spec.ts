import { LockLostError, LockStoreError } from 'nestjs-distributed-lock';
import { redlockStore } from 'nestjs-distributed-lock/redlock';
import { startProxy } from '../../support/proxy.js';
import { sleep, until } from '../../support/until.js';
import { useRedlock } from './servers.js';

const redlock = useRedlock();
const { connect, copiesOf } = redlock;
const RIVAL = 'f'.repeat(32);

describe('without a minority of the servers', () => {
  it.each(['freeze', 'kill'] as const)(
    'keeps, refuses and grants locks after a %s',
    async (fault) => {
      const [a, b] = [await connect(), await connect()];
      const warnings: string[] = [];
      a.events.on('warning', (message) => warnings.push(message));
      const node = redlock.server.nodes[0]!;
      const lock = await a.acquire(fault, { ttl: '1m' });
      await node[fault]();

      await lock.extend('1m');
      expect(await b.tryAcquire(fault)).toBeNull();
      await lock.release();
      await b.withLock(fault, async () => {
        await until(() => warnings.length > 0);
        expect((await a.inspect(fault)).holders).toHaveLength(1);
        const listed = [];
        for await (const { key } of a.list(fault)) listed.push(key);
        expect(listed).toEqual([fault]);
      });
      expect(warnings).toEqual([expect.stringContaining(`:${node.port}`)]);

      await (fault === 'freeze' ? node.thaw() : node.restart());
      await until(async () => (await copiesOf(`lock:${fault}`)) === 0);
    },
  );

  it('tells a waiter "busy" without waiting for a server that has just frozen', async () => {
    const [a, b] = [await connect(), await connect({}, { storeTimeout: 400 })];
    await a.acquire('busy');
    redlock.server.nodes[0]!.freeze();
    await expect(b.acquire('busy', { wait: 20 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
  });

  it('settles a split vote while a server hangs, and takes back its partial lock', async () => {
    const locks = await connect();
    const [mine, theirs, hanging] = redlock.server.nodes;
    await theirs!.call('SET', 'lock:split', RIVAL, 'PX', 60_000);
    hanging!.freeze();

    // Busy, and not a store error, which is what a vote that outlasted its deadline would give.
    expect(await locks.tryAcquire('split', { ttl: '1m' })).toBeNull();
    await until(async () => (await copiesOf('lock:split', [mine!])) === 0);
    hanging!.thaw();
    await until(async () => (await copiesOf('lock:split', [mine!, hanging!])) === 0);
    expect(await theirs!.call('GET', 'lock:split')).toBe(RIVAL);
  });

  it('copies a lock that won narrowly to the other server, so it can lose any one', async () => {
    const locks = await connect();
    const [first, , third] = redlock.server.nodes;
    await third!.call('SET', 'lock:narrow', RIVAL, 'PX', 60_000);
    const lock = await locks.acquire('narrow');
    await third!.call('DEL', 'lock:narrow');
    await until(async () => (await copiesOf('lock:narrow')) === 3);
    await first!.kill();
    await lock.extend('1m');
    await lock.release();
  });
});

it('fails as the store, and not as busy, when only a minority answers', async () => {
  const [a, b] = [await connect(), await connect()];
  await a.acquire('outage');
  await Promise.all(redlock.server.nodes.slice(1).map((node) => node.kill()));
  for (const outcome of await Promise.allSettled([b.tryAcquire('outage'), b.ping()])) {
    expect(outcome).toMatchObject({ reason: expect.any(LockStoreError) });
  }
});

it('has one winner when a vote splits three ways', async () => {
  const proxies = await Promise.all(redlock.server.ports.map((port) => startProxy(port)));
  for (const proxy of proxies) proxy.delay(20);
  try {
    // Each contender is nearest to another server.
    const contenders = [];
    for (const near of redlock.server.urls.keys()) {
      const urls = proxies.map(({ port }) => `redis://127.0.0.1:${port}`);
      contenders.push(
        await connect(
          {},
          { urls: urls.with(near, redlock.server.urls[near]!), storeTimeout: '20s' },
        ),
      );
    }
    const locks = await Promise.all(contenders.map((one) => one.tryAcquire('three-way')));
    expect(locks.filter(Boolean)).toHaveLength(1);
  } finally {
    await Promise.all(proxies.map((proxy) => proxy.stop()));
  }
});

it('lets a waiter in while another process takes the key without pause', async () => {
  const [busy, other] = [await connect(), await connect()];
  let served = false;
  const hogs = [1, 2, 3].map(async () => {
    while (!served) await busy.withLock('hot', () => sleep(300), { wait: '30s' });
  });
  await until(async () => (await other.inspect('hot')).holders.length);
  await other.withLock('hot', () => {}).finally(() => (served = true));
  await Promise.all(hogs);
});

describe('when servers restart with no data', () => {
  it('keeps a held lock through the restart of all of them, against a new process too', async () => {
    const a = await connect();
    const lock = await a.acquire('restart', { ttl: '1m' });
    const brief = await a.acquire('brief', { ttl: '1m' });
    await redlock.server.restart({ keepData: false });
    await brief.release();

    const b = redlock.track({ store: redlockStore(redlock.server.urls) });
    expect(await b.tryAcquire('restart')).toBeNull();
    await b.withLock('brief', () => {}, { wait: 0 });
    expect(await b.tryAcquire('restart')).toBeNull();
    await lock.extend('1m');
    await lock.release();
  });

  it('keeps a held lock through a rolling restart onto old snapshots', async () => {
    const [a, b] = [await connect(), await connect()];
    await Promise.all(redlock.server.nodes.map((node) => node.call('SAVE')));
    const lock = await a.acquire('rolling', { ttl: '1m' });
    for (const node of redlock.server.nodes) {
      await node.kill();
      await node.restart();
      await until(async () => (await copiesOf('lock:rolling')) === 3);
    }
    expect(await b.tryAcquire('rolling')).toBeNull();
    await lock.release();
  });

  it('tells a holder that comes back after someone else has had the key', async () => {
    const proxies = await Promise.all(redlock.server.ports.map((port) => startProxy(port)));
    try {
      const a = await connect({}, { urls: proxies.map(({ port }) => `redis://127.0.0.1:${port}`) });
      const lock = await a.acquire('late', { ttl: '1m' });
      for (const proxy of proxies) proxy.refuse();
      await redlock.server.restart({ keepData: false });
      await (await connect()).withLock('late', () => {});
      for (const proxy of proxies) proxy.heal();

      await until(() => lock.signal.aborted);
      await expect(lock.release()).rejects.toThrow(LockLostError);
      await until(async () => (await copiesOf('lock:late')) === 0);
    } finally {
      await Promise.all(proxies.map((proxy) => proxy.stop()));
    }
  });
});

describe('requests of one tick', () => {
  it('grant a key to only one of those who bid for it', async () => {
    const locks = await connect();
    const tries = await Promise.all(Array.from({ length: 300 }, () => locks.tryAcquire('one')));
    expect(tries.filter(Boolean)).toHaveLength(1);
  });

  it('are each decided by their own votes', async () => {
    const locks = await connect();
    // Every server refuses something, so the round as a whole has no vote at all.
    const rivals = { free: [], first: [0], second: [1], third: [2], two: [0, 2], all: [0, 1, 2] };
    for (const [key, places] of Object.entries(rivals)) {
      for (const place of places) {
        await redlock.server.nodes[place]!.call('SET', `lock:mixed:${key}`, RIVAL, 'PX', 60_000);
      }
    }
    const tries = Object.keys(rivals).map((key) => locks.tryAcquire(`mixed:${key}`));
    const won = (await Promise.all(tries)).filter((lock) => lock !== null);
    expect(won.map(({ key }) => key.slice(6))).toEqual(['free', 'first', 'second', 'third']);
    await until(async () => (await copiesOf('lock:mixed:two')) === 2);

    await until(async () => (await copiesOf('lock:mixed:free')) === 3);
    await Promise.all(redlock.server.nodes.map((node) => node.call('DEL', 'lock:mixed:free')));
    const releases = await Promise.allSettled(won.map((lock) => lock.release()));
    expect(releases).toMatchObject([
      { reason: expect.any(LockLostError) },
      ...Array(3).fill({ status: 'fulfilled' }),
    ]);
  });
});
