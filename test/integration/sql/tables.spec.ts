import { inspect } from 'node:util';
import { times } from '../../support/servers/server.js';
import { until } from '../../support/until.js';
import { MYSQL, POSTGRES, useDatabase, WRITE } from './databases.js';

const tokenOf = (locks, key: string): Promise<number> =>
  locks.withLock(key, (lock) => lock.token, { wait: 0 });

describe.each([POSTGRES, MYSQL])('$name tables', (kind) => {
  const db = useDatabase(kind);
  const migrate = async () => {
    for (const statement of kind.ddl({ table: db.table })) await db.server.query(statement);
  };
  const problems = async (locks) =>
    (await locks.diagnose()).filter(({ severity }) => severity !== 'ok');

  it('are created once when many processes start together', async () => {
    const locks = await times(16, () => db.locks().tryAcquire('first'));
    expect(locks.filter(Boolean)).toHaveLength(1);
    expect(await db.count('_meta')).toBe(1);
  });

  it('can be left to migrations, which may run twice', async () => {
    const locks = db.locks({ createTables: false });
    await expect(locks.acquire('k')).rejects.toThrow(/Ddl\(\)/);
    await migrate();
    const lock = await locks.acquire('k');
    await migrate();
    expect(await db.locks().tryAcquire('k')).toBeNull();
    await lock.release();
  });

  it('can be in another schema, under a reserved word', async () => {
    await db.server.query('CREATE SCHEMA infra');
    await db.locks({ table: 'infra.order' }).acquire('k');
    expect(
      await db.server.query("SELECT 1 FROM infra.order WHERE lock_key = 'lock:k'"),
    ).toHaveLength(1);
  });

  it('are refused in a later format, also by a running process', async () => {
    const locks = db.locks();
    await tokenOf(locks, 'k');
    await db.server.query(`UPDATE ${db.table}_meta SET format = 2`);
    await expect(locks.acquire('k')).rejects.toThrow(/has format 2.*upgrade/);
    expect(await problems(locks)).toMatchObject([{ severity: 'error' }]);
  });

  it('open a row of format 1', async () => {
    await migrate();
    const late = 8e15;
    const state = `[${late},[["0123456789ab","web-1",42,${late}]],[[0,7,1,1,${late},${late}]],[]]`;
    await db.server.query(
      `INSERT INTO ${db.table} (lock_key, version, state, expires_at, reserved_until)
      VALUES ('lock:order:1', '0123456789ab1', '${state}', ${late}, 0)`,
    );
    const locks = db.locks();
    expect((await locks.inspect('order:1')).holders).toMatchObject([{ host: 'web-1', pid: 42 }]);
    expect(await locks.tryAcquire('order:1')).toBeNull();
    await locks.forceRelease('order:1');
    expect(await tokenOf(locks, 'order:1')).toBe(late + 1);
    expect(await db.server.query(`SELECT id, format FROM ${db.table}_meta`)).toEqual([
      { id: 1, format: 1 },
    ]);
  });

  it('keep prefixes apart, up to the longest prefix and key', async () => {
    const [prefix, key] = ['é'.repeat(128), 'k'.repeat(1023)];
    const locks = db.locks({ prefix });
    await locks.acquire([`${key}a`, `${key}b`]);
    await db.locks().acquire(`${key}a`, { wait: 0 });
    const listed: string[] = [];
    for await (const lock of locks.list()) listed.push(lock.key);
    expect(listed).toEqual([`${key}a`, `${key}b`]);
  });

  it('are listed in pages, and lose the rows of unused keys but not of held ones', async () => {
    const locks = db.locks({ cleanupAfter: 200 });
    await locks.acquire('kept');
    const held = await times(1200, (index) => locks.acquire(`key:${index}`));
    const listed = new Set<string>();
    for await (const { key } of locks.list('key:')) listed.add(key);
    expect(listed.size).toBe(1200);

    await Promise.all(held.map((lock) => lock.release()));
    await until(async () => (await db.count()) === 1);
    expect(await locks.tryAcquire('kept')).toBeNull();
    const [meta] = await db.server.query(`SELECT token_floor FROM ${db.table}_meta`);
    expect(Number(meta!.token_floor)).toBeGreaterThan(Math.max(...held.map(({ token }) => token)));
    expect(db.warnings).toEqual([]);
  });

  it('give tokens above those of cleaned-up rows when the clock is behind them', async () => {
    const locks = db.locks();
    const floor = (await tokenOf(locks, 'k')) + 3600e6;
    await db.server.query(`UPDATE ${db.table}_meta SET token_floor = ${floor}`);
    expect(await tokenOf(locks, 'new')).toBe(floor + 1);
  });

  it('refuse a delayed write when a newer row has come and gone', async () => {
    const { proxy, url } = await db.proxy();
    const [slow, other] = [db.locks({}, url), db.locks({ cleanupAfter: 100 })];
    const write = proxy.holdBack(WRITE, 'requests');
    const delayed = tokenOf(slow, 'k');
    await write.caught;
    const token = await tokenOf(other, 'k');
    await until(async () => (await db.count()) === 0);
    write.release();
    expect(await delayed).toBeGreaterThan(token);
  });

  it('are created by the fix of diagnose, and not by diagnose itself', async () => {
    const locks = db.locks();
    const [missing, ...others] = await problems(locks);
    expect([missing.severity, others]).toEqual(['warning', []]);
    await expect(db.count()).rejects.toThrow();
    await missing.fix();
    expect(await problems(locks)).toEqual([]);
  });

  it('need no right to create once they exist, and diagnose names a missing right', async () => {
    await migrate();
    const user = kind === POSTGRES ? 'shop' : "'shop'@'127.0.0.1'";
    const password = kind === POSTGRES ? 'PASSWORD' : 'IDENTIFIED BY';
    await db.server.query(`CREATE USER ${user} ${password} 'hunter2'`);
    const grant = async (rights: string) => {
      for (const suffix of ['', '_meta', '_pins', '_sessions']) {
        await db.server.query(`GRANT ${rights} ON ${db.table}${suffix} TO ${user}`);
      }
    };
    const locks = db.locks({}, db.server.url.replace(/\w+@/, 'shop:hunter2@'));

    await grant('SELECT');
    expect(await problems(locks)).toMatchObject([
      { severity: 'error', remedy: expect.stringContaining('INSERT') },
    ]);
    const error = await locks.acquire('secret-key').catch((error) => error);
    expect(error.code).toBe('LOCK_STORE');
    const hex = Buffer.from('secret-key').toString('hex');
    expect(inspect(error.cause, { depth: 9 })).toMatch(/denied/);
    expect(inspect(error.cause, { depth: 9 })).not.toMatch(RegExp(`hunter2|secret-key|${hex}`));

    await grant('INSERT, UPDATE, DELETE');
    expect(await problems(locks)).toEqual([]);
    expect(await tokenOf(locks, 'k')).toBeGreaterThan(0);
  });

  it('get a warning from diagnose when a crash could lose their rows', async () => {
    const set = async (isSafe: boolean) => {
      if (kind === MYSQL) {
        return db.server.query(`SET GLOBAL innodb_flush_log_at_trx_commit = ${isSafe ? 1 : 2}`);
      }
      await db.server.query(`ALTER SYSTEM SET fsync = ${isSafe}`);
      return db.server.query('SELECT pg_reload_conf()');
    };
    await migrate();
    const locks = db.locks();
    await set(false);
    try {
      expect(await until(async () => (await problems(locks))[0])).toMatchObject({
        severity: 'warning',
        message: expect.stringContaining('crash'),
      });
    } finally {
      await set(true);
    }
  });
});
