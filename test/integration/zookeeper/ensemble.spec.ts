import { until } from '../../support/until.js';
import { hasWaiters, unique, useZookeeper } from './fixture.js';

const zk = useZookeeper({ nodes: 3 });

it('finds nothing wrong with an ensemble, but warns of a short server list', async () => {
  const severities = async (servers?: string) =>
    (await zk.service({}, servers).diagnose()).map(({ severity }) => severity);
  expect(await severities()).toEqual(['ok', 'ok', 'ok']);
  expect(await severities(`127.0.0.1:${zk.server.port}`)).toEqual(['ok', 'ok', 'warning']);
});

it('keeps holders and waiters through the loss of the leader, with growing tokens', async () => {
  const options = { sessionTimeout: '60s' };
  const [a, b, key] = [zk.service(options), zk.service(options), unique('leader')];
  const holder = await a.acquire(key, { ttl: '1m' });
  const waiter = b.acquire(key, { wait: '1m' });
  await hasWaiters(a, key, 1);

  const old = await zk.server.failover!();
  await holder.extend('1m');
  expect(await b.inspect(key)).toMatchObject({ holders: [{ token: holder.token }], waiters: [{}] });
  await holder.release();
  const second = await waiter;
  await second.release();
  const third = await a.acquire(key);

  expect(second.token).toBeGreaterThan(holder.token);
  const epochOf = (token: number) => Math.floor(token / 2 ** 32);
  expect(epochOf(third.token)).toBeGreaterThan(epochOf(second.token));
  expect(Number.isSafeInteger(third.token)).toBe(true);
  await old.restart();
});

it('does not trust a follower that has lost touch with the leader', async () => {
  const leader = await zk.server.leader();
  const follower = zk.server.nodes.find((node) => node !== leader)!;
  const locks = zk.service({ sessionTimeout: 2000 }, `127.0.0.1:${follower.port}`);
  const lock = await until(() => locks.acquire(unique('follower'), { ttl: '1h' }));
  leader.freeze();
  try {
    const frozenAt = performance.now();
    // The follower goes on answering reads for five seconds. `held` reads the clock.
    await until(() => performance.now() - frozenAt >= 2000);
    expect(lock.held).toBe(false);
  } finally {
    leader.thaw();
  }
});
