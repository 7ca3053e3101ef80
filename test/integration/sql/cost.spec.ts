import { startPgBouncer } from '../../support/servers/pgbouncer.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { hasWaiters, MYSQL, POSTGRES, useDatabase, WRITE } from './databases.js';

describe.each([POSTGRES, MYSQL])('$name cost', (kind) => {
  const binlog = { log_bin: 'binlog', binlog_format: 'ROW', server_id: 1 };
  const db = useDatabase(kind, { ...kind.withoutFsync, ...(kind === MYSQL && binlog) });

  async function logSize(): Promise<number> {
    const [row] = await db.server.query(
      kind === MYSQL
        ? 'SHOW BINARY LOGS'
        : `SELECT pg_current_wal_insert_lsn() - '0/0' AS "File_size"`,
    );
    return Number(row!.File_size);
  }

  /** A lock service that has learnt the server's clock, and the statements that it sends. */
  async function watched() {
    const { proxy, url } = await db.proxy();
    const locks = db.locks({ cleanupAfter: '1h' }, url);
    for (let round = 0; round < 10; round++) await locks.withLock('k', () => sleep(20));
    const sent = { reads: 0, writes: 0 };
    proxy.holdBack((chunk) => {
      if (WRITE.test(chunk.toString())) sent.writes++;
      else if (chunk.includes(Buffer.from('lock:k').toString('hex'))) sent.reads++;
      return false;
    }, 'requests');
    return { locks, sent };
  }

  it('is about as many bytes of log for a grant with 2,000 waiters as with 200', async () => {
    const processes = [db.locks(), db.locks(), db.locks()];
    const bytesPerGrant = async (count: number) => {
      const key = `hot:${count}`;
      const holder = await processes[0]!.acquire(key);
      const before = await logSize();
      const turns = times(count, (index) =>
        processes[index % 3]!.withLock(key, () => {}, { wait: Infinity }),
      );
      await until(hasWaiters(processes[0], key, count));
      await holder.release();
      await turns;
      return ((await logSize()) - before) / count;
    };
    const [short, long] = [await bytesPerGrant(200), await bytesPerGrant(2000)];
    expect(long).toBeLessThan(2 * short);
  }, 180_000);

  it('is one statement for a lock and one for its release, on a used key or a new one', async () => {
    const { locks, sent } = await watched();
    for (let round = 0; round < 100; round++) {
      await locks.withLock(round % 2 ? 'k' : `k${round}`, () => {});
    }
    // A statement that a loaded machine delays is refused, and sent again after a read.
    expect(sent.writes).toBeGreaterThanOrEqual(200);
    expect(sent.writes + sent.reads).toBeLessThan(240);
  });

  it('hides no forced release, alone or in a batch', async () => {
    const { locks } = await watched();
    const operator = db.locks();
    for (const count of [1, 10]) {
      const held = await times(count, (index) => locks.acquire(`k${index}`));
      await operator.forceRelease('k0');
      await operator.withLock('k0', () => {});
      const outcomes = await Promise.allSettled(held.map((lock) => lock.release()));
      expect(outcomes.map(({ status }) => status)).toEqual([
        'rejected',
        ...Array(count - 1).fill('fulfilled'),
      ]);
    }
  });
});

describe('PostgreSQL statements', () => {
  const db = useDatabase(POSTGRES, { ...POSTGRES.withoutFsync, autovacuum: 'off' });
  const cycle = async (locks, count: number) => {
    for (let round = 0; round < count; round++) await locks.withLock(`k${round}`, () => {});
  };

  it('are sent once for each connection, and never scan a table that was small then', async () => {
    await db.prepare();
    await db.server.query(`VACUUM ANALYZE ${db.table}`);
    const { proxy, url } = await db.proxy();
    let texts = 0;
    proxy.holdBack((chunk) => (chunk.includes('ON CONFLICT') && texts++, false), 'requests');
    const locks = db.locks({ cleanupAfter: '1h' }, url);
    await cycle(locks, 100);
    expect(texts).toBeLessThanOrEqual(proxy.connections);

    // A connection reports its figures when it ends.
    await locks.close();
    const { seq_scan } = await until(async () => {
      const [row] = await db.server.query(
        `SELECT * FROM pg_stat_user_tables WHERE relname = '${db.table}' AND n_tup_ins > 100`,
      );
      return row;
    });
    expect(Number(seq_scan)).toBeLessThan(20);
  });

  it.each(['a shared pool', 'PgBouncer'])('leave nothing in the sessions of %s', async (way) => {
    const bouncer = way === 'PgBouncer' ? await startPgBouncer(db.server) : undefined;
    try {
      const pool = db.pool(2, {}, bouncer?.url);
      await cycle(db.locks({}, bouncer?.url ?? pool), 20);
      const traces = `SELECT pg_sleep(0.05), current_setting('enable_seqscan') AS scans,
        (SELECT count(*)::int FROM pg_prepared_statements) AS prepared`;
      for (const { rows } of await times<any>(2, () => pool.query(traces))) {
        expect(rows).toMatchObject([{ scans: 'on', prepared: 0 }]);
      }
    } finally {
      await bouncer?.stop();
    }
  });
});
