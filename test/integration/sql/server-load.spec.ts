import { startPgBouncer } from '../../support/servers/pgbouncer.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { MYSQL, POSTGRES, useDatabase } from './databases.js';

describe.each([POSTGRES, MYSQL])('the load on $name', (kind) => {
  const db = useDatabase(kind, kind.withoutFsync);
  const impatient = { storeTimeout: 300, breaker: false };

  /** Watches the server from a connection of the test's own. */
  async function observer() {
    const admin = await db.borrow(db.pool(1));
    const column = async (sql: string) =>
      (await admin.rows(sql)).map((row) => String(Object.values(row)[0]));
    const activity =
      kind === POSTGRES
        ? "pg_stat_activity WHERE backend_type = 'client backend'"
        : "information_schema.processlist WHERE db = 'app'";
    const id = kind === POSTGRES ? 'pid' : 'id';
    const isBlocked =
      kind === POSTGRES ? "wait_event_type = 'Lock'" : "state LIKE 'Waiting for%lock'";
    return {
      connections: () => column(`SELECT ${id} FROM ${activity}`),
      blocked: () => column(`SELECT ${id} FROM ${activity} AND ${isBlocked}`),
      transactions: () =>
        column(
          kind === POSTGRES
            ? `SELECT xact_start::text FROM ${activity} AND state = 'idle in transaction'`
            : 'SELECT CONCAT(trx_id, trx_started) FROM information_schema.innodb_trx',
        ),
    };
  }

  async function lockTable() {
    const admin = await db.borrow(db.pool(1));
    const [stall, resume] =
      kind === POSTGRES
        ? [`BEGIN; LOCK TABLE ${db.table} IN SHARE MODE`, 'ROLLBACK']
        : [`LOCK TABLES ${db.table} READ`, 'UNLOCK TABLES'];
    await admin.rows(stall);
    return () => admin.rows(resume);
  }

  /** The way in which a dump stalls MySQL, and a missing synchronous standby PostgreSQL. */
  async function stallServer() {
    const admin = await db.borrow(db.pool(1));
    if (kind === MYSQL) {
      await admin.rows('FLUSH TABLES WITH READ LOCK');
      return () => admin.rows('UNLOCK TABLES');
    }
    const expectStandby = async (name: string) => {
      await admin.rows(`ALTER SYSTEM SET synchronous_standby_names = '${name}'`);
      await admin.rows('SELECT pg_reload_conf()');
      await sleep(200);
    };
    await expectStandby('absent');
    return () => expectStandby('');
  }

  /** Calls until many calls have failed, and gives the most connections that we had meanwhile. */
  async function peakWhileCalling(locks, connections: () => Promise<string[]>, before: string[]) {
    let [failures, peak] = [0, 0];
    const calls: Promise<unknown>[] = [];
    await until(async () => {
      calls.push(locks.withLock(`key:${calls.length}`, () => {}).catch(() => failures++));
      peak = Math.max(peak, (await connections()).filter((id) => !before.includes(id)).length);
      return failures >= 60;
    });
    await Promise.all(calls);
    return peak;
  }

  const succeeds = (locks) => () => locks.withLock('after', () => true, { wait: 0 });

  it.each([
    ['a table is locked', 'lease', lockTable],
    ['a table is locked', 'row-lock', lockTable],
    ['all commits stall', 'lease', stallServer],
  ])("stays within twice the pool while %s, with strategy '%s'", async (_, strategy, stall) => {
    await db.prepare();
    const { connections, blocked } = await observer();
    const resume = await stall();
    const before = await connections();
    const locks = db.locks({ strategy, poolSize: 3 }, undefined, impatient);
    try {
      const peak = await peakWhileCalling(locks, connections, before);
      expect(peak).toBeGreaterThanOrEqual(3);
      expect(peak).toBeLessThanOrEqual(6);
    } finally {
      await resume();
    }
    await until(succeeds(locks));
    await until(async () => (await blocked()).length === 0);
  });

  it("leaves half of the app's pool to the app while a table is locked", async () => {
    await db.prepare();
    const { connections } = await observer();
    const resume = await lockTable();
    const before = await connections();
    const pool = db.pool(4);
    const locks = db.locks({}, pool, impatient);
    await times(2, () => db.borrow(pool)).then((both) => both.forEach(({ release }) => release()));
    expect(await peakWhileCalling(locks, connections, before)).toBeLessThanOrEqual(8);

    const patient = db.locks({}, pool);
    await locks.close();
    let failures = 0;
    for (let call = 0; call < 4; call++) {
      void patient.acquire(`key:${call}`).catch(() => failures++);
      await sleep(120);
    }
    await times(2, () => db.borrow(pool));
    expect(failures).toBe(0);
    await resume();
  });

  it('ends the statements that it gives up on, and no others', async () => {
    await db.prepare();
    const { blocked } = await observer();
    const resume = await lockTable();
    const bystander = db.locks().acquire('other');
    const survivor = await until(async () => (await blocked())[0]);
    const locks = db.locks({}, undefined, impatient);
    void locks.acquire('k').catch(() => {});
    const victim = await until(async () => (await blocked()).find((id) => id !== survivor));

    await until(async () => !(await blocked()).includes(victim));
    expect(await blocked()).toContain(survivor);
    await resume();
    await bystander;
  });

  if (kind === POSTGRES) {
    it('stays within twice the pool behind PgBouncer', async () => {
      await db.prepare();
      const bouncer = await startPgBouncer(db.server);
      try {
        const { connections } = await observer();
        await lockTable();
        const before = await connections();
        const locks = db.locks({ poolSize: 3 }, bouncer.url, impatient);
        expect(await peakWhileCalling(locks, connections, before)).toBeLessThanOrEqual(6);
      } finally {
        await bouncer.stop();
      }
    });
  }

  it.each([2, 3])(
    "turns the transaction of 'row-lock' over with a pool of %i, and never unlocks the key",
    async (poolSize) => {
      const { transactions } = await observer();
      const [holder, other] = [db.locks({ strategy: 'row-lock', poolSize }), db.locks()];
      const lock = await holder.acquire('k');
      const first = await until(async () => (await transactions())[0], { interval: 150 });
      const contend = async () => {
        for (const end = performance.now() + 150; performance.now() < end;) {
          expect(await other.tryAcquire('k')).toBeNull();
        }
      };
      // MySQL refreshes its list of transactions only when no one has read it for 100 ms.
      for (let round = 0; round < 100 && (await transactions()).includes(first); round++) {
        await contend();
      }
      expect(await transactions()).not.toContain(first);
      await contend();
      expect(lock.held).toBe(true);
      await lock.release();
      await until(async () => (await transactions()).length === 0, { interval: 150 });
    },
  );
});
