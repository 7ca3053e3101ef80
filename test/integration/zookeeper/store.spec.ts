import { hostname } from 'node:os';
import { LockBusyError, LockStoreError } from 'nestjs-distributed-lock';
import { createLockService } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import zookeeper from 'node-zookeeper-client';
import { Registry } from 'prom-client';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { hasWaiters, newClaim, unique, useZookeeper } from './fixture.js';

// So that a test can reach the end of a directory's sequence.
jest.mock('../../../lib/stores/zookeeper/tree/format.js', () => ({
  ...jest.requireActual<object>('../../../lib/stores/zookeeper/tree/format.js'),
  LAST_SEQUENCE: 600,
}));

const zk = useZookeeper();
const UUID = '[0-9a-f-]{36}';

describe('stored format 1', () => {
  it.each([
    [{}, {}, '__WRIT__', ''],
    [{}, { mode: 'read' }, '__READ__', 'read-'],
    [{}, { permits: 3 }, 'permits3-__WRIT__', 'permits3-'],
    [{ curator: 'InterProcessMutex' }, {}, 'lock-', ''],
    [{ curator: 'InterProcessMutex' }, { mode: 'read' }, 'read-lock-', 'read-'],
    [{ curator: 'InterProcessMutex' }, { permits: 3 }, 'permits3-lock-', 'permits3-'],
  ] as const)('names the nodes of a store with %j for %j', async (options, access, node, hold) => {
    const [client, key] = [await zk.client(), unique('order:')];
    const lock = await zk.service(options).acquire(key, { ...access, holdAtLeast: 20_000 });
    const path = `/locks/${key}`;
    const names = await client.children(path);
    expect(names.join()).toMatch(
      new RegExp(`^_c_(${UUID})-${node}0000000000,hold_\\1-${hold}0000000000$`),
    );
    const owner = {
      host: hostname(),
      pid: process.pid,
      waited: 0,
      claim: expect.stringMatching(/^[\da-f]{12}:\d+$/),
    };
    const data = await Promise.all(names.map((name) => client.text(`${path}/${name}`)));
    expect(data.map((text) => JSON.parse(text))).toEqual([
      { ...owner, ttl: 30_000 },
      { ...owner, ttl: 20_000 },
    ]);
    expect(await client.text(path)).toBe('nestjs-distributed-lock/1');
    const { czxid } = await client.stat(`${path}/${names[0]}`);
    expect(lock.token).toBe(Number(czxid.readBigInt64BE()));
  });

  it('makes each token the czxid of its node, also in a batch', async () => {
    const [client, locks, prefix] = [await zk.client(), zk.service(), unique('batch')];
    const held = await times(60, (index) =>
      locks.acquire(`${prefix}${index % 40}`, { permits: 2 }),
    );
    for (let index = 0; index < 40; index++) {
      const path = `/locks/${prefix}${index}`;
      const stats = await Promise.all(
        (await client.children(path)).map((name) => client.stat(`${path}/${name}`)),
      );
      const tokens = held.filter(({ key }) => key === prefix + index).map(({ token }) => token);
      expect(stats.map(({ czxid }) => Number(czxid.readBigInt64BE())).sort()).toEqual(
        tokens.sort(),
      );
      expect(new Set(tokens).size).toBe(tokens.length);
    }
  });
});

describe('waiting', () => {
  it.each([1, 3])('wakes one of 500 waiters for a release with %i permits', async (permits) => {
    const [registry, key, other] = [new Registry(), unique('herd'), zk.service()];
    const locks = zk.service({}, undefined, { metrics: { registry }, storeTimeout: '50s' });
    const wakeUps = async () => {
      const { values } = await registry.getSingleMetric('lock_wakeups_total')!.get();
      return values.reduce((sum, { value }) => sum + value, 0);
    };
    const [holder] = await times(permits, () => other.acquire(key, { permits }));
    const cancel = new AbortController();
    const signals = () => AbortSignal.any([cancel.signal]);
    const waiters = Array.from({ length: 500 }, () =>
      locks.acquire(key, { permits, wait: '1m', signal: signals() }),
    );
    const settled = Promise.allSettled(waiters);
    await hasWaiters(other, key, 500);
    // Only the first of them watches: the holders.
    await until(async () => (await zk.metric('zk_watch_count')) === permits);
    const before = await wakeUps();

    await holder!.release();
    await waiters[0];
    await sleep(300);
    expect((await wakeUps()) - before).toBe(1);
    expect((await other.inspect(key)).waiters).toHaveLength(499);
    cancel.abort();
    await settled;
  });

  it("wakes nobody for a holder's renewals", async () => {
    const [registry, key, other] = [new Registry(), unique('quiet'), zk.service()];
    const holder = await other.acquire(key);
    const waiter = zk.service({}, undefined, { metrics: { registry } }).acquire(key);
    for (let renewal = 0; renewal < 3; renewal++) {
      await until(async () => (await zk.metric('zk_watch_count')) === 1);
      await holder.extend('30s');
    }
    expect(await registry.metrics()).not.toMatch(/^lock_wakeups_total.* [1-9]/m);
    await holder.release();
    await waiter;
  });

  it("counts a holder's age from its grant", async () => {
    const [locks, key] = [zk.service(), unique('age')];
    const first = await locks.acquire(key);
    const second = locks.acquire(key);
    await hasWaiters(locks, key, 1);
    await sleep(1000);
    const releasedAt = performance.now();
    await first.release();
    await second;
    await until(async () => {
      const [holder] = (await locks.inspect(key)).holders;
      return holder!.age <= performance.now() - releasedAt + 500;
    });
  });

  it('starts a new directory before the sequence of a busy key runs out', async () => {
    const [client, locks, key] = [await zk.client(), zk.service(), unique('busy')];
    const tokens: number[] = [];
    await times(10, async () => {
      for (let round = 0; round < 63; round++) {
        await locks.withLock(key, ({ token }) => tokens.push(token));
      }
    });
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
    await locks.acquire(key);
    const [node] = await client.children(`/locks/${key}`);
    expect(Number(node!.slice(-10))).toBeLessThanOrEqual(600);
  });
});

describe('notes and annotations', () => {
  it('shows who each claim is, with its note and weight', async () => {
    const [connection, key, note] = [zk.connection(), unique('notes'), '"\0\n é😀'];
    const holder = newClaim(key, { permits: 3, weight: 2, note });
    const waiter = newClaim(key, { permits: 3, weight: 3, note: 'next' });
    for (const claim of [holder, waiter]) await connection.acquire(claim);
    await connection.renew(holder, 30_000, undefined);
    expect(await zk.connection().inspect(key)).toMatchObject({
      holders: [{ claim: `${connection.session}:${holder.id}`, permits: 3, weight: 2, note }],
      waiters: [{ claim: `${connection.session}:${waiter.id}`, weight: 3, note: 'next' }],
    });
  });

  it('annotates a holder without touching a node that anyone watches', async () => {
    const [client, prefix] = [await zk.client(), unique('/annotated')];
    const connection = zk.connection({ prefix });
    const [holder, waiter] = [newClaim('key'), newClaim('key')];
    for (const claim of [holder, waiter]) await connection.acquire(claim);
    const stats = async () => {
      const names = await client.children(`${prefix}/key`);
      return Promise.all(
        ['', ...names.map((name) => `/${name}`)].map((end) => client.stat(`${prefix}/key${end}`)),
      );
    };
    const before = await stats();
    for (const text of ['first', '😀'.repeat(2048), '', 'last']) {
      await Promise.all([holder, waiter].map((claim) => connection.annotate!(claim, text)));
      expect((await connection.inspect('key')).holders[0]!.annotation).toBe(text || undefined);
    }
    expect(await stats()).toEqual(before);
    expect(await client.children(prefix)).toHaveLength(2);
    for await (const { key } of connection.list('')) expect(key).toBe('key');
  });

  it.each([0, 60_000])('removes an annotation on a release with a linger of %i', async (linger) => {
    const [client, prefix] = [await zk.client(), unique('/annotated')];
    const [connection, claim] = [zk.connection({ prefix }), newClaim('key')];
    await connection.acquire(claim);
    await connection.annotate!(claim, 'waits');
    await connection.release(claim, linger);
    expect((await client.children(prefix)).filter((name) => name !== 'key')).toEqual([]);
  });
});

describe('housekeeping', () => {
  it('leaves no node and no watch behind after many keys, hand-overs and timeouts', async () => {
    const [client, prefix] = [await zk.client(), unique('/tidy')];
    const [a, b] = [zk.service({ prefix }), zk.service({ prefix })];
    await times(50, async (caller) => {
      for (let round = 0; round < 20; round++) await a.withLock(`${caller}:${round}`, () => {});
      const holder = await a.acquire(`hot${caller}`);
      await expect(b.acquire(holder.key, { wait: 20 })).rejects.toBeInstanceOf(LockBusyError);
      await Promise.all([b.withLock(holder.key, () => {}), holder.release()]);
    });
    await until(async () => (await client.children(prefix)).length === 0);
    expect(await zk.metric('zk_watch_count')).toBe(0);
  });

  it('deletes its idle directories when it closes', async () => {
    const [client, prefix] = [await zk.client(), unique('/closing')];
    await until(async () => {
      const locks = zk.service({ prefix });
      await locks.withLock('key', () => {});
      await locks.close();
      return (await client.children(prefix)).length === 0;
    });
  });

  it("sweeps up after a dead process, but spares live holds and others' nodes", async () => {
    const [client, prefix] = [await zk.client(), unique('/sweep')];
    const { proxy, locks } = await zk.proxied({ prefix, sessionTimeout: 1000 });
    await until(() => locks.acquire('crashed'));
    await until(() => locks.acquire('expired', { holdAtLeast: 100 }));
    await until(() => locks.acquire('live', { holdAtLeast: '1h' }));
    proxy.refuse();
    await client.create(`${prefix}/foreign`);
    await zk.service({ prefix, sessionTimeout: 400 }).ping();
    await until(async () => (await client.children(prefix)).join() === 'foreign,live');
  });

  it("locks on someone else's node without changing or deleting it", async () => {
    const [client, locks, key] = [await zk.client(), zk.service({ prefix: '/' }), unique('data')];
    await client.create(`/${key}`, Buffer.from('precious'));
    await locks.withLock(key, () => {});
    await locks.close();
    expect(await client.text(`/${key}`)).toBe('precious');
  });

  it('leaves alone a node that has replaced one of its idle directories', async () => {
    const [client, locks, key] = [await zk.client(), zk.service({ prefix: '/' }), unique('swap')];
    await locks.withLock(key, () => {});
    await until(async () => {
      await client.remove(`/${key}`).catch(() => {});
      return client.create(`/${key}`, Buffer.from('precious'));
    });
    await locks.withLock(key, () => {});
    expect(await client.text(`/${key}`)).toBe('precious');
  });

  it('reports an ephemeral node at the name of a lock, and serves the rest of the batch', async () => {
    const [client, locks, key] = [await zk.client(), zk.service({ prefix: '/' }), unique('taken')];
    await client.create(`/${key}`, zookeeper.CreateMode.EPHEMERAL);
    const keys = [`${key}a`, key, `${key}b`];
    expect(await Promise.allSettled(keys.map((name) => locks.acquire(name)))).toMatchObject([
      { status: 'fulfilled' },
      { reason: { reason: 'foreign' } },
      { status: 'fulfilled' },
    ]);
  });
});

describe('access', () => {
  const auth = { username: 'shop', password: 'p@ss:w/rd' };
  const digest = `${auth.username}:${auth.password}`;

  it('keeps the nodes of an authenticated store from everyone else', async () => {
    const prefix = unique('/private');
    const { proxy, locks } = await zk.proxied({ prefix, auth });
    const lock = await locks.acquire('secret-key');
    proxy.cut();
    await lock.extend('30s');
    expect(await zk.service({ prefix, auth }).tryAcquire('secret-key')).toBeNull();

    for (const stranger of [{}, { auth: { ...auth, password: 'wrong' } }]) {
      const outsider = zk.service({ prefix, ...stranger });
      const error = await outsider.acquire('secret-key').catch((failure) => failure);
      expect(error).toBeInstanceOf(LockStoreError);
      expect(error.message).toMatch(/NO_AUTH/);
      await expect(outsider.forceRelease('secret-key')).rejects.toBeInstanceOf(LockStoreError);
      expect((await outsider.diagnose())[0]).toMatchObject({ severity: 'error' });
    }
    expect(lock.held).toBe(true);
  });

  it('gives its nodes the ACL that is asked for', async () => {
    const [prefix, anyone, owner] = [unique('/acl'), await zk.client(), await zk.client(digest)];
    const acl = [{ scheme: 'auth' }, { scheme: 'world', id: 'anyone', permissions: ['read'] }];
    await zk.service({ prefix, auth, acl } as any).acquire('key');
    const [node] = await anyone.children(`${prefix}/key`);
    for (const path of [prefix, `${prefix}/key`, `${prefix}/key/${node}`]) {
      const entries = (await owner.acl(path)).map((it: any) => `${it.id.scheme} ${it.permission}`);
      expect(entries.sort()).toEqual(['digest 31', 'world 1']);
    }
  });

  it('makes a missing chroot, and needs no rights above an existing one', async () => {
    const [client, top] = [await zk.client(digest), unique('/top')];
    await zk.service({}, `${zk.server.connectString}${top}/team`).acquire('key');
    expect(await client.children(`${top}/team/locks`)).toEqual(['key']);
    expect(await zk.service({ prefix: `${top}/team/locks` }).tryAcquire('key')).toBeNull();

    await client.create(`${top}/closed`, (zookeeper.ACL as any).CREATOR_ALL_ACL);
    await client.create(`${top}/closed/open`);
    await zk.service({}, `${zk.server.connectString}${top}/closed/open`).acquire('key');
    expect(await client.children(`${top}/closed/open/locks`)).toEqual(['key']);
  });

  it('takes credentials, a chroot and options from a URL', async () => {
    const [client, top] = [await zk.client(digest), unique('/url')];
    const login = `${auth.username}:${encodeURIComponent(auth.password)}`;
    const query =
      'prefix=/my/locks&sessionTimeout=5s&curator=InterProcessMutex&tokenOffset=1000000';
    const url = `zookeeper://${login}@${zk.server.connectString}${top}?${query}`;
    const locks = createLockService({ store: await storeFromUrl(url), logger: false });
    await until(() => locks.ping().then(() => true));
    await locks.withLock('key', async ({ token }) => {
      expect(token).toBeGreaterThan(1_000_000);
      expect((await client.children(`${top}/my/locks/key`)).join()).toMatch(/-lock-0+$/);
    });
    expect((await locks.diagnose())[1]!.message).toContain('5000 ms');
    await locks.close();
    await expect((await zk.client()).children(top)).rejects.toMatchObject({ name: 'NO_AUTH' });
  });

  it('warns of a lone server, and of a session timeout that the server has changed', async () => {
    expect(await zk.service({ sessionTimeout: '10m' }).diagnose()).toMatchObject([
      { severity: 'ok' },
      { severity: 'warning', message: expect.stringContaining('60000 ms') },
      { severity: 'warning', remedy: expect.stringContaining('ensemble') },
    ]);
  });
});
