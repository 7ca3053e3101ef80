import { once } from 'node:events';
import { LockLostError, LockStoreError } from 'nestjs-distributed-lock';
import { blockEventLoop } from '../../support/clock.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { hasWaiters, newClaim, unique, useZookeeper } from './fixture.js';

const zk = useZookeeper();
const SHORT = { sessionTimeout: 2000 };

describe.each(['request', 'reply'])('when the connection is cut and a %s is lost', (lost) => {
  async function setUp() {
    const [{ proxy, locks }, client, key] = [await zk.proxied(), await zk.client(), unique('cut')];
    const cutAt = async (text: string) => {
      if (lost === 'reply') return proxy.dropNextReply({ request: text });
      const request = proxy.holdBack(text, 'requests');
      await request.caught;
      proxy.cut();
      request.release();
    };
    const nodes = () => client.children(`/locks/${key}`).catch(() => []);
    return { locks, client, key, cutAt, nodes };
  }

  it('a create ends in one node, whose czxid is the token', async () => {
    const { locks, client, key, cutAt, nodes } = await setUp();
    const [, lock] = await Promise.all([cutAt(key), locks.acquire(key, { wait: 0 })]);
    const [node, ...others] = await nodes();
    expect(others).toEqual([]);
    const { czxid } = await client.stat(`/locks/${key}/${node}`);
    expect(lock.token).toBe(Number(czxid.readBigInt64BE()));
    await lock.release();
    expect(await nodes()).toEqual([]);
  });

  it('a create that its caller has given up on leaves no node', async () => {
    const { locks, key, cutAt, nodes } = await setUp();
    const cancel = new AbortController();
    const cut = cutAt(key).then(() => cancel.abort());
    await expect(locks.acquire(key, { signal: cancel.signal })).rejects.toBeDefined();
    await cut;
    await locks.withLock(key, () => {});
    await until(async () => (await nodes()).length === 0);
  });

  it('a release succeeds and leaves no node', async () => {
    const { locks, key, cutAt, nodes } = await setUp();
    let cut;
    await locks.withLock(key, () => void (cut = cutAt(key)));
    await cut;
    expect(await nodes()).toEqual([]);
  });

  it('the hold of holdAtLeast is made once', async () => {
    const { locks, key, cutAt, nodes } = await setUp();
    await Promise.all([cutAt('hold_'), locks.acquire(key, { holdAtLeast: '1m' })]);
    expect((await nodes()).map((name) => name.slice(0, 3))).toEqual(['_c_', 'hol']);
  });
});

it('finishes a release after an outage that outlasts the lease but not the session', async () => {
  const { proxy, locks } = await zk.proxied({ sessionTimeout: '60s' });
  const [other, key] = [zk.service(), unique('outage')];
  const lock = await locks.acquire(key, { ttl: 500 });
  proxy.refuse();
  await until(() => lock.signal.aborted);
  await sleep(1000);
  expect(await other.tryAcquire(key)).toBeNull();
  proxy.heal();
  await other.acquire(key, { wait: '20s' });
});

it('watches again after a reconnect, and keeps its place', async () => {
  const [{ proxy, locks }, other, key] = [await zk.proxied(), zk.service(), unique('place')];
  const holder = await other.acquire(key);
  const order: string[] = [];
  const first = locks.withLock(key, () => order.push('first'));
  await hasWaiters(other, key, 1);
  const second = other.withLock(key, () => order.push('second'));
  await hasWaiters(other, key, 2);
  proxy.cut();
  await locks.ping();
  await until(async () => (await zk.metric('zk_watch_count')) === 2);
  await holder.release();
  await Promise.all([first, second]);
  expect(order).toEqual(['first', 'second']);
});

it('queues anew when the session expires during the wait', async () => {
  const [{ proxy, locks }, other, key] = [await zk.proxied(SHORT), zk.service(), unique('expiry')];
  const first = await other.acquire(key);
  let entered = false;
  const waiter = locks.acquire(key).finally(() => (entered = true));
  await hasWaiters(other, key, 1);
  proxy.refuse();
  await hasWaiters(other, key, 0);
  await first.release();
  const second = await other.acquire(key);

  proxy.heal();
  await hasWaiters(other, key, 1);
  expect(entered).toBe(false);
  await second.release();
  const { token } = await waiter;
  expect(token).toBeGreaterThan(second.token);
  expect(await other.inspect(key)).toMatchObject({ holders: [{ token }], waiters: [] });
});

it('tells a partitioned holder before anyone else enters, however long its ttl', async () => {
  const [{ proxy, locks }, other, key] = [await zk.proxied(SHORT), zk.service(), unique('split')];
  const lock = await locks.acquire(key, { ttl: '1h' });
  proxy.freeze();
  const seen = await other.withLock(key, () => [lock.held, lock.signal.aborted]);
  expect(seen).toEqual([false, true]);

  proxy.thaw();
  await until(() => locks.withLock(key, () => true));
});

it('keeps a lock whose ttl is longer than the session timeout, with or without renewal', async () => {
  const [locks, other] = [zk.service({ sessionTimeout: 3000 }), zk.service()];
  const held = await Promise.all(
    [true, false].map((renew) => locks.acquire(unique('long'), { ttl: '1h', renew })),
  );
  await sleep(4000);
  for (const lock of held) {
    expect(lock.held).toBe(true);
    expect(await other.tryAcquire(lock.key)).toBeNull();
  }
});

it.each(['refuse', 'freeze'] as const)(
  'tells every waiter of an outage (%s), not that the key is busy',
  async (fault) => {
    const { proxy, locks } = await zk.proxied({}, { storeTimeout: 1000 });
    const [other, key] = [zk.service(), unique('outage')];
    await other.acquire(key);
    const errors = times(5, () => locks.acquire(key, { wait: 2000 }).catch((error) => error));
    await hasWaiters(other, key, 5);
    proxy[fault]();
    expect((await errors).map(({ code }) => code)).toEqual(Array(5).fill('LOCK_STORE'));
  },
);

describe('a stall of this process', () => {
  it('is not blamed on a server to which it is still connecting', async () => {
    const connection = zk.connection({ sessionTimeout: 6000 }, { timeout: 1500 });
    const answers = times(40, () => connection.acquire(newClaim(unique('cold'))));
    await new Promise((resolve) => process.nextTick(resolve));
    blockEventLoop(2000);
    expect(new Set((await answers).map(({ status }) => status))).toEqual(new Set(['granted']));
  });

  it('shortens no lease that is given after it', async () => {
    const connection = zk.connection({ sessionTimeout: 4000 });
    await connection.ping();
    blockEventLoop(2200);
    const answer = await connection.acquire(newClaim(unique('stalled')));
    // Two thirds of it must cover a pause of a third of the session timeout.
    expect(answer).toMatchObject({ status: 'granted' });
    expect((answer as { ttl: number }).ttl).toBeGreaterThan(2020);
  });
});

it('fails in time and names the cause when nothing listens, and closes at once', async () => {
  const { proxy } = await zk.proxied();
  const address = `127.0.0.1:${proxy.port}`;
  await proxy.stop();
  const locks = zk.service({}, address, { storeTimeout: 500 });
  await expect(locks.acquire('key')).rejects.toBeInstanceOf(LockStoreError);
  await locks.close();
});

it('keeps locks through a restart, and reports their loss after one with no data', async () => {
  const [locks, key] = [zk.service(), unique('restart')];
  const work = locks.withLock(key, async (lock) => {
    await zk.server.restart();
    await lock.extend('30s');
    expect(await zk.service().tryAcquire(key)).toBeNull();
    await Promise.all([once(lock.signal, 'abort'), zk.server.restart({ keepData: false })]);
    return 'done';
  });
  await expect(work).rejects.toBeInstanceOf(LockLostError);
  await expect(work).rejects.toHaveProperty('result', 'done');
  await locks.withLock(key, () => {});
});
