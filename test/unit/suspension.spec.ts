import os from 'node:os';
import { until } from '../support/until.js';
import { blockEventLoop, startLocks } from './fixtures.js';

afterEach(() => jest.restoreAllMocks());

function jump(object, method, by) {
  const real = object[method];
  jest.spyOn(object, method).mockImplementation(() => real() + by);
  blockEventLoop(2);
}

it('keeps a lease when only the wall clock jumps', async () => {
  const lock = await startLocks().acquire('k');
  jump(Date, 'now', 3_600_000);
  expect(lock.held).toBe(true);
});

it('loses a lease that ran out while the machine was suspended', async () => {
  const locks = startLocks();
  const [read, unread] = [await locks.acquire('a'), await locks.acquire('b')];
  jump(os, 'uptime', 60);
  jump(Date, 'now', 60_000);
  expect(read.held).toBe(false);
  await until(() => unread.signal.aborted, { timeout: 5000 });
  expect(await locks.withLock('a', () => 'done')).toBe('done');
});
