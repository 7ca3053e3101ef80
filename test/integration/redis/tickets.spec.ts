import { sleep } from '../../support/until.js';
import { app, proxyTo, redis, STORE_ERROR } from './fixture.js';

const LONG = { ttl: '10m' } as const;
const LOST = { code: 'LOCK_LOST' };
const GRACE = { restartGrace: 500 };

type App = ReturnType<typeof app>;

const issue = async (locks: App, key: string, options = {}) =>
  (await locks.acquire(key, options)).transfer(LONG);

it('keeps unused tickets through a restart that loses nothing, and sits out the grace', async () => {
  const server = await redis();
  const a = app(server.eagerUrl);
  const [used, unused] = [await issue(a, 'used'), await issue(a, 'unused')];
  await (await a.adopt(used)).release();
  await server.restart();

  // The grace period is longer than a request may take.
  const b = app(server.url, {}, 1500);
  expect((await b.adopt(unused)).held).toBe(true);
  await expect(b.adopt(used)).rejects.toMatchObject(LOST);
});

it('keeps a ticket for an adopter that came in time, though the grace period outlasts it', async () => {
  const server = await redis();
  const a = app(server.url, { restartGrace: 2500 });
  const lock = await a.acquire('k');
  await server.call('FLUSHALL');
  expect((await a.adopt(await lock.transfer({ ttl: 2000 }))).held).toBe(true);
});

it('reports no loss when a ticket has expired before its transfer is sent again', async () => {
  const proxy = await proxyTo((await redis()).port);
  const lock = await app(proxy.url, { restartGrace: 0 }).acquire('k');
  void proxy.dropNextReply({ request: '\r\ntransfer\r\n' }).then(async () => {
    proxy.freeze();
    await sleep(200);
    proxy.thaw();
  });
  await expect(lock.transfer({ ttl: 100 })).rejects.toMatchObject(STORE_ERROR);
});

it('refuses used tickets that an old snapshot has brought back, and frees their keys', async () => {
  const server = await redis();
  const [a, adopter] = [app(server.url, GRACE), app(server.url, GRACE)];
  const earlier = await a.acquire('earlier', LONG);
  const tickets = [
    await issue(a, 'released'),
    await issue(a, 'shared', { mode: 'read' }),
    await issue(a, 'held'),
  ];
  await server.call('SAVE');
  const [released, ...held] = await Promise.all(tickets.map((one) => adopter.adopt(one, LONG)));
  await released.release();
  await server.kill();
  await server.restart();

  const b = app(server.url, GRACE);
  for (const ticket of tickets) await expect(b.adopt(ticket)).rejects.toMatchObject(LOST);
  expect(held.map((lock) => lock.held)).toEqual([true, true]);
  await b.withLock('released', () => {}, { wait: 0 });
  expect((await b.adopt(await earlier.transfer(LONG))).held).toBe(true);
});

it('hears of the lost adoption from an adopter that is idle', async () => {
  const server = await redis();
  const [a, adopter] = [app(server.url, GRACE), app(server.url, GRACE)];
  const ticket = await issue(a, 'k');
  await server.call('SAVE');
  await (await adopter.adopt(ticket)).release();
  await server.kill();
  await server.restart();
  await expect(app(server.url).adopt(ticket)).rejects.toMatchObject(LOST);
});
