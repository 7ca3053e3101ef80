import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../support/cleanup.js';
import { times } from '../../support/servers/server.js';
import { until } from '../../support/until.js';
import { hasWaiters, newClaim, unique, useZookeeper } from './fixture.js';

const zk = useZookeeper();
const BUSY = { code: 'LOCK_BUSY' };

describe.each(['InterProcessReadWriteLock', 'InterProcessMutex'] as const)(
  'beside a process of release 0.1.0, with the names of %s',
  (curator) => {
    const startReleased = () => zk.process(`curator=${curator}`, { released: true });

    it('excludes it, shares with it and hands over, both ways', async () => {
      const [released, locks] = [await startReleased(), zk.service({ curator })];
      for (const access of [{}, { mode: 'read' }, { permits: 2 }] as const) {
        const key = unique('both');
        const waiter = 'permits' in access ? access : {};
        const ours = await locks.acquire(key, access);
        if (Object.keys(access).length > 0) await released.run('acquire', [key], access);
        const entered = released.run('acquire', [key], waiter);
        await hasWaiters(locks, key, 1);
        await Promise.all([ours.release(), released.run('release')]);
        await entered;

        if ('permits' in access) await locks.acquire(key, access);
        const next = locks.acquire(key, waiter);
        await hasWaiters(locks, key, 1);
        expect((await released.run('inspect', key)).waiters).toMatchObject([{ pid: process.pid }]);
        await released.run('release');
        expect((await next).token).toBeGreaterThan(ours.token);
      }
    });

    it('never lets it take permits that a heavy claim holds', async () => {
      const [released, connection] = [await startReleased(), zk.connection({ curator })];
      const heavy = newClaim(unique('heavy'), { permits: 3, weight: 3, note: 'import' });
      expect(await connection.acquire(heavy)).toMatchObject({ status: 'granted' });
      await connection.annotate!(heavy, 'waits for more');
      const refused = released.run('acquire', [heavy.key], { permits: 3, wait: 0 });
      await expect(refused).rejects.toMatchObject(BUSY);

      const entered = released.run('acquire', [heavy.key], { permits: 3 });
      await until(async () => (await connection.inspect(heavy.key)).waiters.length === 1);
      await connection.release(heavy, 0);
      await entered;
      const again = (weight: number) =>
        connection.acquire(newClaim(heavy.key, { permits: 3, weight, queue: false }));
      expect([await again(3), await again(2)]).toMatchObject([
        { status: 'taken' },
        { status: 'granted' },
      ]);
    });

    it('loses no update in a long queue of both', async () => {
      const [released, locks, key] = [
        await startReleased(),
        zk.service({ curator }),
        unique('sum'),
      ];
      const folder = tempFolder('released');
      const file = join(folder.path, 'counter');
      writeFileSync(file, '0');
      const increment = async () => {
        const value = Number(readFileSync(file, 'utf8'));
        await new Promise(setImmediate);
        writeFileSync(file, String(value + 1));
      };
      const holder = await locks.acquire(key);
      const calls: Promise<unknown>[] = [];
      for (let round = 1; round <= 5; round++) {
        calls.push(released.run('count', key, file, 3));
        calls.push(times(20, () => locks.withLock(key, increment)));
        await hasWaiters(locks, key, 23 * round);
      }
      await Promise.all([holder.release(), ...calls]);
      expect(readFileSync(file, 'utf8')).toBe('115');
      folder.remove();
    });
  },
);
