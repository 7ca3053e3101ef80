import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { hasWaiters, MYSQL, POSTGRES, useDatabase, WRITE } from './databases.js';

/** Pools whose sessions are set up as differently from the defaults as an app's might be. */
function oddPool(db, kind) {
  if (kind === POSTGRES) {
    const settings = {
      timezone: 'Pacific/Kiritimati',
      default_transaction_isolation: 'serializable',
      bytea_output: 'escape',
      standard_conforming_strings: 'off',
      synchronous_commit: 'off',
      datestyle: 'German',
    };
    const options = Object.entries(settings).map(([name, value]) => `-c ${name}=${value}`);
    return db.pool(3, { options: options.join(' '), types: { getTypeParser: () => () => 'odd' } });
  }
  const pool = db.pool(3, {
    charset: 'latin1',
    timezone: '-08:00',
    nestTables: true,
    namedPlaceholders: true,
    supportBigNumbers: true,
    bigNumberStrings: true,
    flags: ['-FOUND_ROWS'],
    typeCast: () => 'odd',
  });
  return pool.on('connection', (connection) =>
    connection.query(`SET time_zone = '+13:00', autocommit = 0, sql_safe_updates = 1,
      sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY'`),
  );
}

describe.each([POSTGRES, MYSQL])('$name connections', (kind) => {
  const db = useDatabase(kind);

  it('serve 1,000 holders and 1,000 waiters from a pool of 5, which stays usable', async () => {
    const pool = db.pool(5);
    const [a, b] = [db.locks({}, pool), db.locks({}, pool)];
    const held = await times(1000, (index) => a.acquire(`key:${index}`));
    const waiting = times(1000, (index) => b.withLock(`key:${index}`, ({ token }) => token));
    await until(hasWaiters(a, 'key:999', 1));
    await pool.query('SELECT 1');

    await Promise.all(held.map((lock) => lock.release()));
    expect((await waiting).filter((token, index) => token > held[index]!.token)).toHaveLength(1000);
    await Promise.all([a.close(), b.close()]);
    await pool.query('SELECT 1');
  });

  it('serve 1,000 waiters of one key in order, from a pool of 5', async () => {
    const locks = db.locks({}, db.pool(5));
    const served: number[] = [];
    await times(1000, (index) =>
      locks.withLock('hot', () => served.push(index), { wait: Infinity }),
    );
    expect(served).toEqual([...Array(1000).keys()]);
  }, 120_000);

  it('hand a key over with a pool of one', async () => {
    const [a, b] = [db.locks({}, db.pool(1)), db.locks({ poolSize: 1 })];
    const lock = await b.acquire('k');
    const next = a.acquire('k');
    await until(hasWaiters(b, 'k', 1));
    await lock.release();
    expect((await next).token).toBeGreaterThan(lock.token);
  });

  it.each(['lease', 'row-lock'])(
    "agree whatever their time zones and session settings, with strategy '%s'",
    async (strategy) => {
      const options = { strategy, cleanupAfter: 100 };
      const [odd, alsoOdd] = [0, 1].map(() => db.locks(options, oddPool(db, kind)));
      const plain = db.locks({ cleanupAfter: '1h' });
      const key = `it's a "kéy" \\ ? :name $1 \0 🔒`;

      const lock = await odd!.acquire(key);
      expect(await plain.tryAcquire(key)).toBeNull();
      const [holder] = (await plain.inspect(key)).holders;
      expect(holder!.timeLeft).toBeGreaterThan(45_000);
      expect(holder!.timeLeft).toBeLessThanOrEqual(60_000);
      for await (const listed of alsoOdd!.list()) expect(listed.key).toBe(key);
      await lock.release();

      let counter = 0;
      const increment = async () => {
        const before = counter;
        await sleep(1);
        counter = before + 1;
      };
      await times(45, (index) => [odd, alsoOdd, plain][index % 3]!.withLock(key, increment));
      expect(counter).toBe(45);
      await until(async () => (await odd!.withLock('other', () => db.count())) === 1);
      expect(db.warnings).toEqual([]);
    },
  );

  it('run any statement again that the server rolled back', async () => {
    const rollback = { severity: 'ERROR', code: '40001', sqlState: '40001', errno: 1213 };
    const rolledBack = new Set<string>();
    const [event, method] = kind === POSTGRES ? ['connect', 'query'] : ['connection', 'execute'];
    const pool = db.pool(4).on(event, (connection) => {
      const send = connection[method].bind(connection);
      connection[method] = (statement, callback) => {
        const sql = (statement.text ?? statement.sql).replace(/^.*?\*\//, '');
        if (!statement.values || rolledBack.has(sql)) return send(statement, callback);
        rolledBack.add(sql);
        const error = Object.assign(new Error('rolled back'), rollback);
        return callback ? callback(error) : Promise.reject(error);
      };
    });
    const locks = db.locks({ strategy: 'row-lock' }, pool);
    expect(await times(2, () => locks.withLock('k', () => sleep(700).then(() => 1)))).toEqual([
      1, 1,
    ]);
    expect(rolledBack.size).toBeGreaterThan(3);
    expect(db.warnings).toEqual([]);
  });

  it('let a distant process join a queue that near ones keep changing', async () => {
    const { proxy, url } = await db.proxy();
    const [near, far] = [db.locks(), db.locks({}, url)];
    await far.withLock('warm-up', () => {});
    proxy.delay(40);
    let turns = 0;
    let isServed = false;
    const busy = times(3, async () => {
      while (!isServed) await near.withLock('k', () => turns++);
    });
    await until(() => turns > 10);
    try {
      expect(await far.withLock('k', () => 'served')).toBe('served');
    } finally {
      isServed = true;
      await busy;
    }
  });

  it('keep no one waiting for a process that is cut off in the middle of a change', async () => {
    const { proxy, url } = await db.proxy();
    const [cutOff, other] = [db.locks({}, url), db.locks()];
    await other.withLock('warm-up', () => {});
    const write = proxy.holdBack(WRITE, 'requests');
    const attempt = cutOff.tryAcquire('k');
    await write.caught;
    await other.acquire('k', { wait: 0 });
    write.release();
    expect(await attempt).toBeNull();
  });

  it('leave no lock behind when a write arrives after its caller gave up', async () => {
    const { proxy, url } = await db.proxy();
    const [impatient, other] = [db.locks({}, url, { storeTimeout: 1000 }), db.locks()];
    await other.withLock('warm-up', () => {});
    let writes = 0;
    const isFirstWrite = (chunk: Buffer) => WRITE.test(chunk.toString()) && writes++ === 0;
    const write = proxy.holdBack(isFirstWrite, 'requests');
    await expect(impatient.acquire('k')).rejects.toMatchObject({ code: 'LOCK_STORE' });
    await until(async () => (await db.count()) === 2);
    write.release();
    await sleep(200);
    expect((await other.inspect('k')).holders).toEqual([]);
  });

  it('evict only the holder when the reply to forceRelease is dropped', async () => {
    const { proxy, url } = await db.proxy();
    const [operator, locks] = [db.locks({}, url), db.locks()];
    await locks.acquire('k');
    const next = locks.acquire('k');
    await until(hasWaiters(locks, 'k', 1));
    const dropped = proxy.dropNextReply({ request: WRITE });
    expect(await operator.forceRelease('k')).toBe(true);
    await dropped;
    const { token } = await next;
    expect((await locks.inspect('k')).holders).toMatchObject([{ token }]);
  });

  it('are used as they come free, while new ones are slow to open', async () => {
    const { proxy, url } = await db.proxy();
    const locks = db.locks({ poolSize: 40 }, url);
    const lock = await locks.acquire('k');
    const login = proxy.holdBack(`${new URL(url).username}\0`, 'requests');
    // Listings share no statement, so they need more connections than the start has opened.
    const firstListed = () => locks.list()[Symbol.asyncIterator]().next();
    await Promise.all([
      times(40, firstListed),
      locks.inspect('k'),
      lock.extend('60s'),
      login.caught,
    ]);
    expect(lock.held).toBe(true);
    login.release();
  });

  it('carry on at once after all of them were cut', async () => {
    const { proxy, url } = await db.proxy();
    const locks = db.locks({}, url);
    const held = await times(100, (index) => locks.acquire(`key:${index}`));
    proxy.cut();
    await Promise.all(held.map((lock) => lock.extend('60s')));
    expect(held.every((lock) => lock.held)).toBe(true);
  });

  it('are all closed by close, even while the server is silent', async () => {
    const sockets = () => process.getActiveResourcesInfo().filter((name) => /TCP/.test(name));
    const [holder, locks] = [db.locks(), db.locks()];
    await holder.acquire('k');
    await holder.close();
    await until(() => sockets().length === 0);
    await locks.tryAcquire('k', { wait: 200 });
    await until(hasWaiters(locks, 'k', 0));
    expect(sockets().length).toBeGreaterThan(0);
    db.server.freeze();
    try {
      await locks.close();
      await until(() => sockets().length === 0);
    } finally {
      db.server.thaw();
    }
  });

  describe("with strategy 'row-lock'", () => {
    const rowLock = { strategy: 'row-lock', cleanupAfter: 100 };

    it('free a key when its connection ends, tell the holder, and clean up', async () => {
      const { proxy, url } = await db.proxy();
      const [doomed, other] = [db.locks(rowLock, url), db.locks(rowLock)];
      const lock = await doomed.acquire('k', { ttl: '1h' });
      const next = other.acquire('k');
      await until(hasWaiters(other, 'k', 1));
      proxy.refuse();

      expect((await next).token).toBeGreaterThan(lock.token);
      await until(() => lock.signal.aborted);
      proxy.heal();
      await (await next).release();
      await until(async () => (await db.count('_pins')) === 0);
    });

    it("exclude processes with strategy 'lease', both ways", async () => {
      const [rows, leases] = [db.locks(rowLock), db.locks()];
      await Promise.all([rows.acquire('a'), leases.acquire('b')]);
      expect([await leases.tryAcquire('a'), await rows.tryAcquire('b')]).toEqual([null, null]);
    });

    it('hold many keys on a small pool, and give every connection back', async () => {
      const pool = db.pool(2);
      const locks = db.locks(rowLock, pool);
      const held = await times(200, (index) => locks.acquire(`key:${index}`));
      expect(await db.count('_pins')).toBe(1);
      await Promise.all(held.map((lock) => lock.release()));
      const both = await times(2, () => (kind === MYSQL ? pool.getConnection() : pool.connect()));
      both.forEach((connection: any) => connection.release());
      expect(await db.count('_pins')).toBe(0);
    });
  });
});
