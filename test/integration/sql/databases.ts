import { createPool } from 'mysql2/promise';
import { createLockService } from 'nestjs-distributed-lock';
import { mysqlDdl, mysqlStore } from 'nestjs-distributed-lock/mysql';
import { postgresDdl, postgresStore } from 'nestjs-distributed-lock/postgres';
import pg from 'pg';
import { startProxy } from '../../support/proxy.js';
import { MYSQL_NAME, startMysql } from '../../support/servers/mysql.js';
import { type SqlServer, startPostgres } from '../../support/servers/postgres.js';

/** Marks a request that writes a key's row, by the start of its state. */
export const WRITE = /\[\d+,\[/;

export const POSTGRES = {
  name: 'PostgreSQL',
  start: startPostgres,
  /** For tests of leases, which one slow fsync on a busy disk could outlast. */
  withoutFsync: { fsync: 'off' },
  store: postgresStore,
  ddl: postgresDdl,
  pool: (url: string, max: number, more = {}) =>
    new pg.Pool({ connectionString: url, max, ...more }).on('error', () => {}),
};

export const MYSQL = {
  name: MYSQL_NAME,
  start: startMysql,
  withoutFsync: { innodb_flush_log_at_trx_commit: 0 },
  store: mysqlStore,
  ddl: mysqlDdl,
  pool: (uri: string, connectionLimit: number, more = {}) =>
    createPool({ uri, connectionLimit, ...more }),
};

export type Kind = typeof POSTGRES | typeof MYSQL;

/** One server for a `describe`. Each test gets tables of its own, and what it opens is closed. */
export function useDatabase(kind: Kind, settings = {}) {
  const closers: (() => Promise<unknown>)[] = [];
  let tests = 0;

  const db = {
    server: undefined as unknown as SqlServer,
    table: '',
    warnings: [] as unknown[],

    /** A lock service, which stands for a process. */
    locks(options = {}, target: any = db.server.url, moduleOptions = {}) {
      const warn = (message: unknown) => db.warnings.push(message);
      const locks = createLockService({
        store: kind.store(target, { table: db.table, restartGrace: 20, ...options }),
        defaults: { wait: '30s', ttl: '60s' },
        storeTimeout: '15s',
        shutdownTimeout: 100,
        logger: { log: () => {}, warn, error: warn },
        ...moduleOptions,
      });
      closers.push(() => locks.close());
      return locks;
    },

    pool(size: number, more = {}, url = db.server.url): any {
      const pool = kind.pool(url, size, more);
      closers.push(() => pool.end());
      return pool;
    },

    /** Creates the tables, and leaves no connection. */
    async prepare() {
      const locks = db.locks();
      await locks.withLock('warm-up', () => {});
      await locks.close();
    },

    /** Takes a connection from a pool, until it is released or the test ends. */
    async borrow(pool: any) {
      const connection = await (kind === POSTGRES ? pool.connect() : pool.getConnection());
      let isReleased = false;
      const end = (how: () => void) => void (isReleased || ((isReleased = true), how()));
      closers.push(async () =>
        end(() => (kind === POSTGRES ? connection.release(true) : connection.destroy())),
      );
      return {
        release: () => end(() => connection.release()),
        async rows(sql: string): Promise<object[]> {
          const result = await connection.query(sql);
          return kind === POSTGRES ? result.rows : result[0];
        },
      };
    },

    async proxy() {
      const proxy = await startProxy(db.server.port);
      closers.push(() => proxy.stop());
      return { proxy, url: db.server.url.replace(`:${db.server.port}`, `:${proxy.port}`) };
    },

    async count(suffix = ''): Promise<number> {
      const unlessEpoch = suffix ? '' : 'WHERE expires_at < 9e15';
      const sql = `SELECT count(*) AS n FROM ${db.table}${suffix} ${unlessEpoch}`;
      const [row] = await db.server.query(sql);
      return Number(row!.n);
    },
  };

  beforeAll(async () => {
    db.server = await kind.start({ settings });
  });
  beforeEach(() => {
    db.table = `locks_${++tests}`;
    db.warnings = [];
  });
  afterEach(async () => {
    for (const close of closers.splice(0).reverse()) await close();
  });
  afterAll(() => db.server?.stop());
  return db;
}

export const hasWaiters = (locks: any, key: string, count: number) => async () =>
  (await locks.inspect(key)).waiters.length === count;
