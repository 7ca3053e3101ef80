import { FaultProxy } from '../../support/proxy.js';
import { HOST } from '../../support/ports.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { hasWaiters, MYSQL, POSTGRES, useDatabase } from './databases.js';

const SUFFIXES = ['', '_meta', '_pins', '_sessions'];
const GRACE = { restartGrace: '2s' };

describe.each([POSTGRES, MYSQL])('$name that has lost grants', (kind) => {
  const db = useDatabase(kind, kind.withoutFsync);
  const onEach = async (statement: string, suffixes: string[]) => {
    for (const suffix of suffixes) await db.server.query(`${statement} ${db.table}${suffix}`);
  };
  beforeEach(() => db.prepare());

  it.each([
    ['TRUNCATE TABLE', ['']],
    ['TRUNCATE TABLE', SUFFIXES],
    ['DROP TABLE', SUFFIXES],
  ])('keeps them for their holders after %s of %j', async (statement, suffixes) => {
    const createTables = statement === 'DROP TABLE';
    const [a, b] = [0, 1].map(() => db.locks({ ...GRACE, createTables }));
    const held = await times(20, (index) => a!.acquire(`key:${index}`));
    const next = b!.acquire('key:0');
    await until(hasWaiters(a, 'key:0', 1));
    // By now it takes free keys without reading first.
    for (let round = 0; round < 3; round++) await b!.withLock('other', () => {});

    await onEach(statement, suffixes);
    const rivals = [b!, db.locks({ ...GRACE, createTables })];
    const taken = await times(20, (index) => rivals[index % 2]!.tryAcquire(`key:${index}`));
    expect(taken.filter(Boolean)).toEqual([]);
    await Promise.all(held.map((lock) => lock.release()));
    expect((await next).token).toBeGreaterThan(held[0]!.token);
  });

  it('keeps a ticket for an adopter that came in time, though the grace period outlasts it', async () => {
    const a = db.locks({ restartGrace: 2500 });
    const lock = await a.acquire('key');
    await onEach('TRUNCATE TABLE', ['']);
    expect((await a.adopt(await lock.transfer({ ttl: 2000 }))).held).toBe(true);
  });

  it('makes the table of heartbeats again', async () => {
    const [a, b] = [db.locks(), db.locks()];
    const lock = await a.acquire('k');
    await onEach('DROP TABLE', ['_sessions']);
    const next = b.withLock('k', () => 'served');
    await until(async () => (await db.count('_sessions')) === 1);
    await lock.release();
    expect(await next).toBe('served');
  });

  it('does not bring back a row that was deleted by itself', async () => {
    const locks = db.locks();
    for (const key of ['a', 'b', 'c']) await locks.withLock(key, () => {});
    const lock = await locks.acquire('k');
    await db.server.query(`DELETE FROM ${db.table} WHERE lock_key = 'lock:k'`);
    await expect(lock.extend('1m')).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect((await locks.inspect('k')).holders).toEqual([]);
  });

  it('keeps them after a restart that has lost the latest', async () => {
    const { proxy, url } = await db.proxy();
    const [a, b] = [db.locks(GRACE, url), db.locks(GRACE, url)];
    // MySQL tells its start only to the second.
    await sleep(2000);
    for (let round = 0; round < 3; round++) await b.withLock('other', () => {});
    const lock = await a.acquire('k');

    proxy.refuse();
    await db.server.query(`DELETE FROM ${db.table} WHERE lock_key = 'lock:k'`);
    await db.server.restart();
    proxy.heal();
    expect(await b.tryAcquire('k')).toBeNull();
    await lock.release();
  });

  it('keeps them after a failover to a server whose copy of the rows lags', async () => {
    const settings = { ...kind.withoutFsync, ...(kind === MYSQL && { server_id: 2 }) };
    const replica = await kind.start({ settings });
    const proxy = new FaultProxy();
    let primary = db.server;
    await proxy.listen(async () => ({ host: HOST, port: primary.port }));
    try {
      const url = db.server.url.replace(`:${db.server.port}`, `:${proxy.port}`);
      const [a, b] = [db.locks(GRACE, url), db.locks(GRACE, url)];
      const earlier = await b.acquire('handed-over');

      for (const statement of kind.ddl({ table: db.table })) await replica.query(statement);
      const insert = kind === MYSQL ? '(?, ?, ?, ?, ?)' : '($1, $2, $3, $4, $5)';
      for (const row of await db.server.query(`SELECT * FROM ${db.table}`)) {
        await replica.query(`INSERT INTO ${db.table} VALUES ${insert}`, Object.values(row));
      }
      await earlier.release();
      const held = [await a.acquire('handed-over'), await a.acquire('new')];

      primary = replica;
      proxy.cut();
      expect([await b.tryAcquire('new'), await b.tryAcquire('handed-over')]).toEqual([null, null]);
      expect((await b.inspect('handed-over')).holders).toMatchObject([{ token: held[0]!.token }]);
      await Promise.all(held.map((lock) => lock.release()));
      expect(await b.withLock('new', ({ token }) => token)).toBeGreaterThan(held[1]!.token);
      await Promise.all([a.close(), b.close()]);
    } finally {
      await proxy.stop();
      await replica.stop();
    }
  });
});
