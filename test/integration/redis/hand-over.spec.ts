import type { Claim } from 'nestjs-distributed-lock';
import { systemClock } from '../../../lib/core/clock.js';
import { sleep, until } from '../../support/until.js';
import { app, bare, proxyTo, range, redis } from './fixture.js';

type Store = ReturnType<typeof bare>;
type Server = Awaited<ReturnType<typeof redis>>;

const subscribed = (server: Server, { session }: Store) =>
  until(async () => (await server.call('PUBSUB', 'CHANNELS', `*${session}`)).length);

const timeLeft = async (store: Store, key: string) =>
  (await store.inspect(key)).holders[0].timeLeft;

/** Releases a key right after `waiter` has queued for it. A busy machine may need more tries. */
async function handOverAtOnce(holder: Store, waiter: Store, fields: Partial<Claim>[] = [{}]) {
  return until(async () => {
    const held = holder.claim(`k${Math.random()}`);
    await holder.hold(held);
    const claims = fields.map((one) => waiter.claim(held.key, one));
    const start = performance.now();
    await Promise.all(claims.map((claim) => waiter.acquire(claim)));
    await holder.release(held, 0);
    return performance.now() - start < 70 && claims;
  });
}

const grantOf = async (store: Store, { id }: Claim) => {
  await until(() => store.heard.some(([, heardId]) => heardId === id));
  expect(store.heard.at(-1)).toEqual(['granted', id]);
  return store.grants.at(-1)!;
};

it('gives the whole ttl to a subscribed waiter that has just proved life', async () => {
  const server = await redis();
  const [a, b] = [bare(server.url), bare(server.url)];
  await subscribed(server, b);
  const [claim] = await handOverAtOnce(a, b);
  expect(await grantOf(b, claim)).toMatchObject({ ttl: claim.ttl });
  expect(await timeLeft(a, claim.key)).toBeGreaterThan(30_000);
});

it('only reserves the lock for a waiter that has been silent, until it confirms', async () => {
  const server = await redis();
  const [a, b] = [bare(server.url), bare(server.url)];
  await subscribed(server, b);
  const [held, claim] = [a.claim('k'), b.claim('k')];
  await a.hold(held);
  await b.acquire(claim);
  await sleep(100);
  const [, { holders }] = await Promise.all([
    a.release(held, 0),
    sleep(0).then(() => a.inspect('k')),
  ]);
  expect(holders[0].timeLeft).toBeLessThanOrEqual(1900);
  await until(() => b.heard.length);
  expect(b.heard).toEqual([['wake', claim.id]]);
  expect(await b.acquire(claim)).toEqual({
    status: 'granted',
    token: holders[0].token,
    ttl: 60_000,
  });
  expect(await timeLeft(a, 'k')).toBeGreaterThan(30_000);
});

it('only reserves the lock for a waiter that has no subscription', async () => {
  const server = await redis();
  await server.call('ACL', 'SETUSER', 'deaf', 'on', '>secret', '~*', '&*', '+@all', '-subscribe');
  const [a, b] = [bare(server.url), bare(`redis://deaf:secret@127.0.0.1:${server.port}`)];
  const [claim] = await handOverAtOnce(a, b);
  expect(await timeLeft(a, claim.key)).toBeLessThanOrEqual(2000);
});

it('dates a delayed hand-over so that it shows as lapsed once the next holder is in', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const [a, late] = [bare(server.url), bare(proxy.url, 60_000)];
  await subscribed(server, late);
  const message = proxy.holdBack('granted');
  const [claim] = await handOverAtOnce(a, late, [{ ttl: 300 }]);
  await message.caught;
  await app(server.eagerUrl).acquire(claim.key);
  const takenOverAt = systemClock.now();

  message.release();
  await grantOf(late, claim);
  expect(late.leaseEnds.at(-1)).toBeLessThan(takenOverAt);
  expect(await late.acquire(claim)).toMatchObject({ status: 'taken', joined: true });
});

it('does not pass on a hand-over from before a loss of data', async () => {
  const server = await redis();
  const proxy = await proxyTo(server.port);
  const [a, late] = [bare(server.url), bare(proxy.url, 60_000)];
  await subscribed(server, late);
  const message = proxy.holdBack('granted');
  const [claim] = await handOverAtOnce(a, late);
  await message.caught;
  await server.call('FLUSHALL');
  await a.hold(a.claim(claim.key));
  await late.acquire(claim);

  message.release();
  await until(() => late.heard.some(([, id]) => id === claim.id));
  expect(late.heard.at(-1)).toEqual(['wake', claim.id]);
});

describe('a run', () => {
  const willing = { acceptsRun: true };

  it('names the like claims that come next, and reserves their tokens', async () => {
    const server = await redis();
    const [a, b] = [bare(server.url), bare(server.url)];
    await subscribed(server, b);
    const claims = await handOverAtOnce(a, b, [
      willing,
      willing,
      willing,
      { ...willing, ttl: 5000 },
      willing,
    ]);
    const { token, run } = await grantOf(b, claims[0]);
    expect(run).toEqual([claims[1].id, claims[2].id]);
    expect((await a.inspect(claims[0].key)).waiters).toHaveLength(4);
    for (const index of [1, 2, 0]) await b.release(claims[index], 0);
    expect(await b.hold(claims[3])).toBeGreaterThan(token! + 2);
  });

  it('comes with a confirmed reservation, and ends at a stranger, a refusal or its limit', async () => {
    const server = await redis();
    const [a, b] = [bare(server.url), bare(server.url)];
    const runBehind = async (line: [Store, Partial<Claim>][]) => {
      const held = a.claim(`k${Math.random()}`);
      await a.hold(held);
      const claims = line.map(([store, fields]) => store.claim(held.key, fields));
      for (const [i, [store]] of line.entries()) await store.acquire(claims[i]);
      await a.release(held, 0);
      return ((await b.acquire(claims[0])) as { run?: number[] }).run?.length;
    };
    const own: [Store, Partial<Claim>] = [b, willing];
    expect(await runBehind([own, own, [a, willing], own])).toBe(1);
    expect(await runBehind([own, [b, {}], own])).toBeUndefined();
    expect(await runBehind([[b, {}], own])).toBeUndefined();
    expect(await runBehind(range(70).map(() => own))).toBe(63);
  });
});
