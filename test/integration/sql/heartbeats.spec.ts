import { Probe } from '../../../lib/testing/contract/probe.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { hasWaiters, MYSQL, POSTGRES, useDatabase } from './databases.js';

describe.each([POSTGRES, MYSQL])('$name heartbeats', (kind) => {
  const db = useDatabase(kind, kind.withoutFsync);
  const versions = () => db.server.query(`SELECT version FROM ${db.table}`);

  it("keep 20 distant processes in line, without a write to the key's row", async () => {
    const { proxy, url } = await db.proxy();
    const near = db.locks();
    const holder = await near.acquire('k');
    const served: number[] = [];
    const turns: Promise<unknown>[] = [];
    for (let place = 0; place < 20; place++) {
      turns.push(db.locks({ poolSize: 1 }, url).withLock('k', () => served.push(place)));
      await until(hasWaiters(near, 'k', place + 1));
    }
    const before = await versions();
    proxy.delay(20);
    await sleep(4000);
    expect(await versions()).toEqual(before);

    proxy.heal();
    await holder.release();
    await Promise.all(turns);
    expect(served).toEqual([...Array(20).keys()]);
  });

  it('do not get a lease for a waiter whose release was lost', async () => {
    const pool = db.pool(2);
    const probe = new Probe(kind.store(pool, { table: db.table }));
    const holder = await db.locks().acquire('k');
    const abandoned = probe.claim('k', { queue: true });
    await probe.isRefused(abandoned);
    await db.server.query(`ALTER TABLE ${db.table} RENAME COLUMN state TO hidden`);
    await expect(probe.connection.release(abandoned, 0)).rejects.toThrow('state');
    await db.server.query(`ALTER TABLE ${db.table} RENAME COLUMN hidden TO state`);

    await probe.isRefused(probe.claim('k'));
    await holder.release();
    await probe.take(probe.claim('k'));
    await probe.close();
  });

  it('are cleaned up once their processes no longer wait', async () => {
    const [a, b] = await times(2, async () => db.locks({ cleanupAfter: 100 }));
    const holder = await a!.acquire('k');
    const next = b!.withLock('k', () => {});
    await until(async () => (await db.count('_sessions')) === 1);
    await Promise.all([holder.release(), next]);
    await until(() => a!.withLock('other', async () => (await db.count('_sessions')) === 0));
  });

  it('are reported once while they fail', async () => {
    await db.prepare();
    const locks = db.locks({ cleanupAfter: '1h', createTables: false });
    await locks.acquire('k');
    await db.server.query(`DROP TABLE ${db.table}_sessions`);
    await expect(locks.acquire('k', { wait: 2000 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    expect(db.warnings.filter((text) => /lose their places/.test(String(text)))).toHaveLength(1);
  });
});
