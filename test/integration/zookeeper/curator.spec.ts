import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../support/cleanup.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { startCurator } from './curator.js';
import { hasWaiters, unique, useZookeeper } from './fixture.js';

const zk = useZookeeper();
let curator: Awaited<ReturnType<typeof startCurator>>;
beforeAll(async () => void (curator = await startCurator(zk.server.connectString)), 120_000);
afterAll(() => curator?.stop());

describe.each([
  ['InterProcessReadWriteLock', 'write', {}],
  ['InterProcessMutex', 'mutex', { curator: 'InterProcessMutex' }],
] as const)("with Curator's %s", (_, kind, options) => {
  function setUp() {
    const key = unique('order:é');
    return { key, locks: zk.service(options), theirs: curator.lock(kind, `/locks/${key}`) };
  }

  it.each([{}, { mode: 'read' }, { permits: 2 }] as const)(
    'keeps Curator out of a lock held with %j, and hands it over',
    async (access) => {
      const { key, locks, theirs } = setUp();
      const ours = await locks.acquire(key, access);
      expect(await theirs.acquire()).toBe(false);

      const entered = theirs.acquire(30_000);
      await hasWaiters(locks, key, 1);
      await ours.release();
      expect(await entered).toBe(true);
      await theirs.release();
    },
  );

  it('waits for Curator, and shows it as the holder', async () => {
    const { key, locks, theirs } = setUp();
    expect(await theirs.acquire()).toBe(true);
    expect(await locks.tryAcquire(key)).toBeNull();
    expect(await locks.tryAcquire(key, { mode: 'read' })).toBeNull();

    const entered = locks.acquire(key);
    await hasWaiters(locks, key, 1);
    const [holder] = (await locks.inspect(key)).holders;
    expect(holder).toMatchObject({ mode: 'write', pid: 0, host: expect.stringMatching(/\d/) });
    await theirs.release();
    expect((await entered).token).toBeGreaterThan(holder!.token!);
  });

  it('loses no update when both count under the lock', async () => {
    const { key, locks, theirs } = setUp();
    const folder = tempFolder('curator');
    const file = join(folder.path, 'counter');
    writeFileSync(file, '0');
    const increment = async () => {
      const value = Number(readFileSync(file, 'utf8'));
      await sleep(1);
      writeFileSync(file, String(value + 1));
    };
    await Promise.all([
      theirs.count(file, 50),
      times(2, async () => {
        for (let round = 0; round < 50; round++) await locks.withLock(key, increment);
      }),
    ]);
    expect(readFileSync(file, 'utf8')).toBe('150');
    folder.remove();
  });

  it('keeps Curator out for holdAtLeast, but never by what a dead process left', async () => {
    const { key, locks, theirs } = setUp();
    await locks.withLock(key, () => {}, { holdAtLeast: '1h' });
    expect(await theirs.acquire()).toBe(false);
    await locks.close();
    expect(await theirs.acquire(30_000)).toBe(true);
    await theirs.release();
  });
});

it("shares with Curator's readers, and keeps them and our writers apart", async () => {
  const [locks, key] = [zk.service(), unique('report')];
  const reader = curator.lock('read', `/locks/${key}`);
  const shared = await locks.acquire(key, { mode: 'read' });
  expect(await reader.acquire()).toBe(true);
  await shared.release();
  await (await locks.acquire(key, { mode: 'read', wait: 0 })).release();
  expect(await locks.tryAcquire(key)).toBeNull();
  await reader.release();

  await until(() => locks.acquire(key, { wait: 0 }));
  expect(await reader.acquire()).toBe(false);
});
