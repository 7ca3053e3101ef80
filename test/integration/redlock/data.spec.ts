import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { Redis } from 'ioredis';
import { LockStoreError, LockUsageError } from 'nestjs-distributed-lock';
import { redlockStore } from 'nestjs-distributed-lock/redlock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import Redlock from 'redlock';
import { sleep, until } from '../../support/until.js';
import { useRedlock } from './servers.js';

const redlock = useRedlock();
const { connect, copiesOf } = redlock;
const onAll = (command: string, ...args: (string | number)[]) =>
  Promise.all(redlock.server.nodes.map((node) => node.call(command, ...args)));

describe('beside plain redlock', () => {
  let clients: Redis[];
  let plain: any;

  beforeAll(() => {
    clients = redlock.server.urls.map((url) => new Redis(url, { keyPrefix: 'app:' }));
    plain = new Redlock(clients, { retryCount: 0 });
  });
  afterAll(() => clients.forEach((client) => client.disconnect()));

  it.each([
    [{ prefix: '' }, '~order:1'],
    [{}, 'lock:~order:1'],
  ])('excludes it both ways with %j, and leaves the clients open', async (options, resource) => {
    const locks = await connect(options, { urls: clients });
    await locks.withLock('~order:1', async () => {
      await expect(plain.acquire([resource], 60_000)).rejects.toThrow(/quorum/);
    });

    const theirs = await until(() => plain.acquire([resource], 60_000));
    expect(await locks.tryAcquire('~order:1')).toBeNull();
    expect((await locks.inspect('~order:1')).holders).toMatchObject([{ host: 'unknown', pid: 0 }]);
    await theirs.release();
    await locks.withLock('~order:1', () => {});

    await locks.close();
    expect(await Promise.all(clients.map((client) => client.ping()))).toEqual(
      Array(3).fill('PONG'),
    );
  });

  it('never shares a key with it under contention', async () => {
    const locks = await connect({ prefix: '' }, { urls: clients });
    let stock = 40;
    const sell = async () => {
      const before = stock;
      await sleep(2);
      stock = before - 1;
    };
    const patient = { retryCount: 2000, retryDelay: 10, retryJitter: 8 };
    const sellers = [
      () => locks.withLock('stock', sell, { wait: '30s' }),
      async () => {
        const lock = await plain.acquire(['stock'], 60_000, patient);
        await sell();
        await lock.release();
      },
    ];
    await Promise.all(
      sellers.map(async (seller) => {
        for (let sale = 0; sale < 20; sale++) await seller();
      }),
    );
    expect(stock).toBe(0);
  });
});

it('stores format 1', async () => {
  const locks = await connect();
  await locks.withLock('order:1', async () => {
    await until(async () => (await copiesOf('lock:order:1')) === 3);
    for (const record of await onAll('GET', 'lock:order:1')) {
      expect(record.split(' ')).toEqual([
        expect.stringMatching(/^[0-9a-f]{32}$/),
        expect.stringMatching(/^\d{13}$/),
        String(process.pid),
        hostname(),
      ]);
    }
  });
  for (const marker of await onAll('EVAL', "return redis.call('GET', 'lock:\\255run')", 0)) {
    expect(marker).toMatch(/^[0-9a-f]{40} \d{13}$/);
  }
  await onAll('SET', 'lock:old', `${'a'.repeat(32)} ${Date.now()} 7 web 1`, 'PX', 60_000);
  expect((await locks.inspect('old')).holders).toMatchObject([{ host: 'web 1', pid: 7 }]);
});

it("leaves other people's data alone, and has doctor report what never expires", async () => {
  const locks = await connect({ prefix: 'data:' });
  await onAll('SET', 'data:text', 'a'.repeat(32));
  await onAll('HSET', 'data:hash', 'field', 'value');
  await onAll('SET', 'data:cache', 'secret', 'PX', 60_000);

  const outcomes = await Promise.allSettled(
    ['text', 'hash', 'free'].map((key) => locks.withLock(key, () => 1)),
  );
  const foreign = { reason: { code: 'LOCK_BUSY', reason: 'foreign' } };
  expect(outcomes).toMatchObject([foreign, foreign, { value: 1 }]);
  for (const key of ['text', 'hash', 'cache']) {
    expect(await locks.forceRelease(key)).toBe(false);
    expect(await copiesOf(`data:${key}`)).toBe(3);
  }
  for await (const lock of locks.list()) expect(lock.key).toBe('free');

  const findings = await locks.diagnose();
  expect(findings[0]).toMatchObject({ severity: 'ok', message: expect.stringMatching(/^3 of 3/) });
  expect(findings.filter(({ severity }) => severity !== 'ok')).toHaveLength(3);
  expect(findings.filter(({ fix }) => fix)).toEqual([]);
});

it('works when scripts are flushed before each operation', async () => {
  const locks = await connect();
  await onAll('SCRIPT', 'FLUSH');
  const lock = await locks.acquire('flushed');
  await onAll('SCRIPT', 'FLUSH');
  await lock.extend('1m');
  await onAll('SCRIPT', 'FLUSH');
  await lock.release();
  await until(async () => (await copiesOf('lock:flushed')) === 0);
});

it('releases but does not grant when the servers are out of memory', async () => {
  const locks = await connect();
  const lock = await locks.acquire('memory');
  await onAll('CONFIG', 'SET', 'maxmemory', 1);
  try {
    await expect(locks.acquire('more')).rejects.toThrow(/OOM/);
    await lock.release();
    await until(async () => (await copiesOf('lock:memory')) === 0);
  } finally {
    await onAll('CONFIG', 'SET', 'maxmemory', 0);
  }
});

it('takes credentials, a database and options from a URL', async () => {
  await onAll('ACL', 'SETUSER', 'shop', 'on', '>p@ss,/+', '~shop:*', '+@all');
  const url = (password: string) =>
    `${redlock.server.url.replace('//', `//shop:${encodeURIComponent(password)}@`)}/2?prefix=shop:`;
  const locks = redlock.track({ store: await storeFromUrl(url('p@ss,/+')) });
  const script = "redis.call('SELECT', 2) return redis.call('EXISTS', 'shop:a')";
  await locks.withLock('a', async () => expect(await onAll('EVAL', script, 0)).toContain(1));

  const refused = redlock.track({ store: await storeFromUrl(url('guess')) });
  const error = await refused.acquire('a').catch((reason) => reason);
  expect(error).toBeInstanceOf(LockStoreError);
  expect(error.message).toMatch(/WRONGPASS/);
  expect(error.message).not.toContain('guess');
});

it('needs no more than the documented rights', async () => {
  const page = readFileSync('docs/stores/redlock.md', 'utf8');
  await onAll(
    'ACL',
    ...page
      .match(/ACL (SETUSER locks [^`]*)/)![1]!
      .trim()
      .split(/\s+/),
  );
  const urls = redlock.server.urls.map((url) => url.replace('//', '//locks:secret@'));
  const locks = await connect({}, { urls });
  await (await locks.acquire('rights')).extend('1m');
  expect(await (await connect({}, { urls })).tryAcquire('rights')).toBeNull();
  for await (const { key } of locks.list('rights'))
    expect(await locks.forceRelease(key)).toBe(true);
  expect((await locks.diagnose()).filter(({ severity }) => severity !== 'ok')).toEqual([]);
  expect(JSON.stringify(await onAll('ACL', 'LOG'))).not.toContain('"locks"');
});

it('gives one vote to a server that is listed under two names', async () => {
  const { port } = redlock.server.nodes[0]!;
  const urls = redlock.server.urls.with(1, `redis://localhost:${port}?family=4`);
  const [summary, ...findings] = await redlock.track({ store: redlockStore(urls) }).diagnose();
  expect(summary).toMatchObject({ severity: 'warning', message: expect.stringMatching(/^2 of 3/) });
  expect(findings.map(({ message }) => message).join()).toContain('listed under two names');
});

it('refuses bad set-ups at once', async () => {
  const [first, second, third] = redlock.server.urls as [string, string, string];
  const mistakes: [any, any, RegExp][] = [
    [first, {}, /an array/],
    [[], {}, /odd number/],
    [[first, second], {}, /odd number/],
    [[first, second, `${first}/1`], {}, /listed twice/],
    [[first, second, undefined], {}, /URL or a client/],
    [[first, second, `${third}?prefix=a`], {}, /"prefix" is not an option of one server/],
    [[first, second, third.replace('redis', 'redis+cluster')], {}, /single servers/],
    [[first], { retryCount: 3 }, /Unknown option "retryCount"/],
    [[first], { restartGrace: 'soon' }, /restartGrace/],
  ];
  for (const [servers, options, message] of mistakes) {
    expect(() => redlockStore(servers, options)).toThrow(LockUsageError);
    expect(() => redlockStore(servers, options)).toThrow(message);
  }
  await expect(storeFromUrl('redlock://')).rejects.toThrow(LockUsageError);
  await expect(storeFromUrl(`${redlock.server.url}?prefx=a`)).rejects.toThrow(/"prefx"/);
});
