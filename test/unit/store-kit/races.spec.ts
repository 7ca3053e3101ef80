import { until } from '../../support/until.js';
import { blockEventLoop, caught, sleep, startLocks } from '../fixtures.js';
import { useMapServer } from './fixture.js';

const kit = useMapServer('plain');

/** Has a rival replace the record of `k` before each of the next `count` writes. */
function loseRaces(count: number, beforeFirst = () => {}): void {
  const { server } = kit;
  const { delay } = server;
  let lost = 0;
  server.delay = (write) => {
    if (write?.key !== 'lock:k' || lost === count) return delay();
    if (lost++ === 0) beforeFirst();
    server.records.set(write.key, { ...server.records.get(write.key)!, version: `rival${lost}` });
    return delay();
  };
}

it('does not count a stall of this process as time that a record was busy', async () => {
  const lock = await startLocks({ store: kit.store(), storeTimeout: 1000 }).acquire('k');
  loseRaces(12, () => blockEventLoop(1500));
  await expect(lock.extend('1m')).resolves.toBeUndefined();
});

it('starts no grace period from a read that outlasted its request', async () => {
  const { server } = kit;
  const { delay } = server;
  let slowReads = 2;
  server.delay = (write) => (write || slowReads-- <= 0 ? delay() : sleep(400));
  await caught(startLocks({ store: kit.store(100), storeTimeout: 100 }).acquire('k'));
  const epoch = JSON.parse((await until(() => server.records.get('epoch'))).value);
  expect((epoch.graceUntil - epoch.start) / 1000).toBeLessThan(400);
});

it('gives up on a record that stays busy', async () => {
  const lock = await startLocks({ store: kit.store(), storeTimeout: 200 }).acquire('k');
  loseRaces(Infinity);
  await expect(lock.extend('1m')).rejects.toMatchObject({ code: 'LOCK_STORE' });
});

it('reports no loss when a ticket is gone before its transfer is confirmed', async () => {
  const [locks, next] = [kit.locks(), kit.locks()];
  const lock = await locks.acquire('k');
  const { server } = kit;
  const { delay, report } = server;
  // The write is stored but its outcome is lost, and the read that follows is slow.
  server.report = () => {
    server.report = report;
    server.delay = () => ((server.delay = delay), next.acquire('k'));
    return undefined;
  };
  await expect(lock.transfer({ ttl: 100 })).rejects.toMatchObject({ code: 'LOCK_STORE' });
});

it.each([
  ['no loss if its record has been cleaned up', true],
  ['a loss if its record has just vanished', false],
])('reports, for a release whose outcome is unknown, %s', async (_, wasCleanedUp) => {
  const probe = kit.probe();
  const claim = probe.claim('k');
  await probe.take(claim);
  const { server } = kit;
  server.report = () => {
    server.records.delete('lock:k');
    if (wasCleanedUp) server.floor = server.now;
    return undefined;
  };
  expect(await probe.connection.release(claim, 0)).toBe(wasCleanedUp);
});
