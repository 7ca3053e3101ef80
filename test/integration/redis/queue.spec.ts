import { sleep, until } from '../../support/until.js';
import { app, bare, commandCounts, proxyTo, queued, range, redis } from './fixture.js';

/** Just past the time after which silent waiters are passed over. */
const LAPSE = 2100;

it('serves a waiter whose message was lost with its connection', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const [a, b] = [app(server.eagerUrl), app(proxy.url, { restartGrace: 0 })];
  const lock = await a.acquire('k');
  const next = b.acquire('k', { wait: '20s' });
  await queued(a, 'k', 1);
  const dropped = proxy.dropNextReply({ reply: 'granted' });
  await lock.release();
  await dropped;
  expect((await next).token).toBeGreaterThan(lock.token);
});

it('dates a delayed hand-over so that it shows as lapsed once the next holder is in', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const [a, late] = [app(server.eagerUrl), bare(proxy.url, 60_000)];
  const lock = await a.acquire('k');
  const waiter = late.claim('k', { ttl: 300 });
  await until(async () => (await server.call('PUBSUB', 'CHANNELS')).length === 2);
  await late.acquire(waiter);
  const message = proxy.holdBack('granted');
  await lock.release();
  await message.caught;
  await a.acquire('k');
  const takenOverAt = performance.now();

  message.release();
  expect(await until(() => late.leaseEnds[0])).toBeLessThan(takenOverAt);
  expect(await late.acquire(waiter)).toMatchObject({ status: 'taken', joined: true });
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
  expect((await commandCounts(server)).evalsha).toBeGreaterThan(3000 / 65);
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
  expect(await server.call('HGET', 'lock:k', '~arrivals')).toBe('500');
  expect(await server.call('EXISTS', 'lock:~queue:k')).toBe(0);
});

it('runs no more commands for a grant with 10,000 waiters than with 100', async () => {
  const server = await redis();
  const store = bare(server.url, 60_000);
  const commandsFor = async (waiters: number) => {
    const claims = range(waiters + 1).map(() => store.claim(`k${waiters}`));
    await Promise.all(claims.map((claim) => store.acquire(claim)));
    await server.call('CONFIG', 'RESETSTAT');
    for (const i of range(20)) {
      await store.acquire(claims[i + 1]);
      expect(await store.release(claims[i], 0)).toBe(true);
      await store.release(claims[waiters - i], 0);
    }
    const counts = Object.entries(await commandCounts(server));
    return counts.filter(([name]) => /^[hz]/.test(name) && name !== 'hello').sort();
  };
  expect(await commandsFor(10_000)).toEqual(await commandsFor(100));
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
  await server.call('DEL', 'lock:k');
  expect(await Promise.all(calls)).toEqual([0, 1, 2]);
});
