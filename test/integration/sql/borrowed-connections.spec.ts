import { times } from '../../support/servers/server.js';
import { sleep } from '../../support/until.js';
import { MYSQL, POSTGRES, useDatabase } from './databases.js';

describe.each([POSTGRES, MYSQL])('a $name connection', (kind) => {
  const db = useDatabase(kind, kind.withoutFsync);
  const use = (schema: string) =>
    kind === POSTGRES ? `SET search_path TO "${schema}"` : `USE \`${schema}\``;
  const connectEvent = kind === POSTGRES ? 'connect' : 'connection';
  const createSchema = async (name: string) => {
    const quote = kind === POSTGRES ? '"' : '`';
    await db.server.query(`CREATE SCHEMA ${quote}${db.table}${name}${quote}`);
    return db.table + name;
  };
  const schemasWithOurTable = async () => {
    const sql = `SELECT table_schema AS name FROM information_schema.tables WHERE table_name = '${db.table}'`;
    return (await db.server.query(sql)).map(({ name }) => name);
  };

  describe.each(['lease', 'row-lock'])("of the app's, with strategy '%s',", (strategy) => {
    const options = { strategy };
    /** Runs a statement on both connections of a pool of two. */
    const onAll = async (pool, sql: string) => {
      for (const { rows, release } of await times(2, () => db.borrow(pool))) {
        await rows(sql);
        release();
      }
    };

    it('may point at the schema of any tenant', async () => {
      const [one, two] = [await createSchema('one'), await createSchema('two')];
      const pools = [db.pool(2), db.pool(2)];
      await Promise.all([onAll(pools[0], use(one)), onAll(pools[1], use(two))]);
      const [a, b] = pools.map((pool) => db.locks(options, pool));

      const lock = await a!.acquire('k');
      expect([await b!.tryAcquire('k'), await db.locks().tryAcquire('k')]).toEqual([null, null]);
      await pools[0].query(use(two));
      await lock.release();
      await b!.acquire('k', { wait: 0 });
      expect(await schemasWithOurTable()).toEqual([kind === POSTGRES ? 'public' : 'app']);
    });

    it('keeps the tables in the schema that a connect hook selects', async () => {
      const schema = await createSchema("'s $& ?");
      const pool = db.pool(2).on(connectEvent, (connection) => connection.query(use(schema)));
      await db.locks(options, pool).acquire('k');
      expect(await db.locks(options, pool).tryAcquire('k')).toBeNull();
      expect(await schemasWithOurTable()).toEqual([schema]);
    });

    it.each(
      kind === POSTGRES
        ? ['BEGIN', 'BEGIN; SELECT 1 / 0', 'SET default_transaction_read_only = on']
        : ['BEGIN', 'SET autocommit = 0', 'SET SESSION TRANSACTION READ ONLY'],
    )('may come back after "%s", and be rolled back later', async (statement) => {
      const pool = db.pool(2);
      const locks = db.locks(options, pool);
      await db.locks({}, pool).withLock('warm-up', () => {});
      await locks.inspect('warm-up');
      for (const { rows, release } of await times(2, () => db.borrow(pool))) {
        await rows(statement).catch((error) => expect(error.code).toBe('22012'));
        release();
      }
      const lock = await locks.acquire('k');
      await times(2, () => pool.query('ROLLBACK'));
      expect(await db.locks().tryAcquire('k')).toBeNull();
      await lock.release();
    });
  });

  if (kind === MYSQL) {
    describe.each(['after', 'in a connect hook'])('with a session that is set %s', (when) => {
      it.each([
        'timestamp = 2000000000',
        'timestamp = 1000000000',
        'sql_select_limit = 1',
        ...(when === 'after' ? ['NAMES binary'] : []),
      ])('to %s, exclude other processes', async (setting) => {
        const pool = db.pool(1);
        if (when === 'after') await pool.query(`SET ${setting}`);
        else pool.on('connection', (connection) => connection.query(`SET ${setting}`));
        const [locks, other] = [db.locks({}, pool), db.locks()];
        await other.acquire('theirs');
        expect(await locks.tryAcquire('theirs')).toBeNull();
        await locks.acquire('ours');
        expect(await other.tryAcquire('ours')).toBeNull();
      });
    });
  }

  it("keeps the app's open transaction as it is", async () => {
    await db.server.query(`CREATE TABLE ${db.table}_orders (id int)`);
    const pool = db.pool(1);
    await pool.query('BEGIN');
    await pool.query(`INSERT INTO ${db.table}_orders VALUES (1)`);
    await db.locks({}, pool).withLock('k', () => {});
    expect(await db.count('_orders')).toBe(0);
    await pool.query('COMMIT');
    expect(await db.count('_orders')).toBe(1);
  });

  it('need not be free: the app may hold all of its pool while it takes a lock', async () => {
    const pool = db.pool(1);
    await db.borrow(pool);
    const locks = db.locks({}, pool, { storeTimeout: '4s' });
    expect(await locks.withLock('k', () => 'done')).toBe('done');
  });

  if (kind === POSTGRES) {
    it('may ask for binary results', async () => {
      const pool = db.pool(1, { binary: true });
      const lock = await db.locks({}, pool).acquire('k');
      expect((await db.locks().inspect('k')).holders).toMatchObject([{ token: lock.token }]);
      const { fields } = await pool.query('SELECT $1::int', [1]);
      expect(fields[0].format).toBe('binary');
    });

    it('finds existing tables further down the search path', async () => {
      await db.locks().acquire('k');
      const options = `-c search_path=${await createSchema('first')},public`;
      expect(await db.locks({}, db.pool(1, { options })).tryAcquire('k')).toBeNull();
    });
  }

  if (kind.name === 'MySQL') {
    it('to loopback logs in with a password and no TLS, unless the URL forbids it', async () => {
      await db.server.query("CREATE USER fresh IDENTIFIED WITH caching_sha2_password BY 'hunter2'");
      await db.server.query('GRANT ALL ON app.* TO fresh');
      const url = db.server.url.replace('root', 'fresh:hunter2');
      const strict = db.locks({}, `${url}?allowPublicKeyRetrieval=false`);
      await expect(strict.acquire('k')).rejects.toThrow('allowPublicKeyRetrieval');
      expect(await db.locks({}, url).withLock('k', () => 'done')).toBe('done');
    });
  }

  it.each(['own', "app's"])('of the %s pool may have died silently while idle', async (whose) => {
    await db.prepare();
    const { proxy, url } = await db.proxy();
    const pool = db.pool(12, {}, url);
    const locks = db.locks({}, whose === 'own' ? url : pool, {
      storeTimeout: '4s',
    });
    await times(12, () => locks.diagnose());
    if (whose !== 'own') (await times(12, () => db.borrow(pool))).forEach((it) => it.release());
    await sleep(600);
    proxy.silenceOpenConnections();
    expect(await locks.withLock('k', () => 'first call')).toBe('first call');
    proxy.cut();
  });

  it.each(['lease', 'row-lock'])(
    "is not blamed for a stall of this process, with strategy '%s'",
    async (strategy) => {
      await db.prepare();
      const locks = db.locks({ strategy }, undefined, { storeTimeout: 1500 });
      const calls = times(40, (index) => locks.withLock(`key:${index}`, () => index));
      await new Promise((resolve) => setImmediate(resolve));
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1700);
      expect(await calls).toHaveLength(40);
    },
  );
});
