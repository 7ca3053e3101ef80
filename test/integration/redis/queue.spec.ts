import { sleep, until } from '../../support/until.js';
import { app, bare, commandCounts, HASH, proxyTo, queued, range, redis } from './fixture.js';

/** Just past the time after which silent waiters are passed over. */
const LAPSE = 2100;

it('serves a waiter whose message was lost with its connection', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const [a, b] = [app(server.eagerUrl), app(proxy.url, { restartGrace: 0 })];
  const lock = await a.acquire('k');
  const next = b.acquire('k', { wait: '20s' });
  await queued(a, 'k', 1);
  const dropped = proxy.dropNextReply({ reply: /granted|wake/ });
  await lock.release();
  await dropped;
  expect((await next).token).toBeGreaterThan(lock.token);
});

it('hands over within a process with a full lease, and with no message or renewal', async () => {
  const server = await redis();
  const locks = app(server.eagerUrl);
  const lock = await locks.acquire('k');
  const next = locks.acquire('k', { ttl: '1h', wait: '20s' });
  await queued(locks, 'k', 1);
  const requests = jest.fn();
  locks.events.on('wakeup', () => locks.events.on('storeRequest', requests));
  await Promise.all([lock.release(), next]);
  expect(requests).not.toHaveBeenCalled();
  expect((await locks.inspect('k')).holders[0].timeLeft).toBeGreaterThan(3_000_000);
  expect((await commandCounts(server)).publish).toBeUndefined();
});

it('passes over thousands of silent waiters in short scripts, and tells each of them', async () => {
  const server = await redis();
  const [a, silent] = [app(server.eagerUrl), bare(server.url)];
  const lock = await a.acquire('k');
  const claims = range(3000).map(() => silent.claim('k'));
  await Promise.all(claims.map((claim) => silent.acquire(claim)));
  const next = a.acquire('k', { wait: '30s' });
  await sleep(LAPSE);

  await server.call('CONFIG', 'RESETSTAT');
  await lock.release();
  await next;
  expect((await commandCounts(server)).evalsha).toBeGreaterThan(3000 / 100);
  await until(() => silent.heard.length === 3000);
  expect(silent.heard).toEqual(claims.map(({ id }) => ['wake', id]));
});

it('keeps the places of waiters whose process was silent while the lock was held', async () => {
  const server = await redis();
  const [a, stalled] = [app(server.eagerUrl), bare(server.url)];
  const lock = await a.acquire('k');
  const [first, second] = [stalled.claim('k'), stalled.claim('k')];
  await Promise.all([stalled.acquire(first), stalled.acquire(second)]);
  await queued(a, 'k', 0);
  expect(await stalled.acquire(first)).toMatchObject({ status: 'taken', joined: false });
  await queued(a, 'k', 2);
  await lock.release();
  await stalled.release(first, 0);
  expect(await stalled.renew(second, 1000, undefined)).toBe(1000);
});

it('admits more waiting readers than one script may', async () => {
  const server = await redis();
  const [a, readers] = [app(server.eagerUrl), bare(server.url)];
  const lock = await a.acquire('k');
  await Promise.all(range(500).map(() => readers.acquire(readers.claim('k', { mode: 'read' }))));
  await lock.release();
  await until(() => readers.heard.length === 500);
  expect(await a.inspect('k')).toMatchObject({ holders: { length: 500 }, waiters: [] });
});

it('runs no more commands for a grant with 10,000 waiters than with 100', async () => {
  const server = await redis();
  const store = bare(server.url, 60_000);
  const readsFor = async (waiters: number) => {
    const claims = range(waiters + 1).map(() => store.claim(`k${waiters}`));
    await Promise.all(claims.map((claim) => store.acquire(claim)));
    const steps = async (i: number) => {
      await store.acquire(claims[i + 1]);
      expect(await store.release(claims[i], 0)).toBe(true);
      await store.release(claims[waiters - i], 0);
    };
    const reads: number[] = [];
    for (const i of range(20)) {
      await server.call('CONFIG', 'RESETSTAT');
      await steps(i);
      reads.push((await commandCounts(server)).hget);
    }
    // A sweep may fall into any one round.
    return Math.min(...reads);
  };
  expect(await readsFor(10_000)).toBe(await readsFor(100));
});

it('shows a queue of many pages in order', async () => {
  const server = await redis();
  const store = bare(server.url);
  const modes = range(700).map((i) => (i % 7 === 3 ? 'read' : 'write') as 'read' | 'write');
  await Promise.all(modes.map((mode) => store.acquire(store.claim('k', { mode }))));
  const { holders, waiters } = await store.inspect('k');
  expect([...holders, ...waiters].map(({ mode }) => mode)).toEqual(modes);
});

it('serves the waiters of a lock that was deleted by hand', async () => {
  const server = await redis();
  const [a, b] = [app(server.eagerUrl), app(server.eagerUrl)];
  await a.acquire('k');
  const calls = range(3).map((i) => b.withLock('k', () => i, { wait: '20s' }));
  await queued(a, 'k', 3);
  await server.call('HDEL', HASH, 'k');
  expect(await Promise.all(calls)).toEqual([0, 1, 2]);
});
