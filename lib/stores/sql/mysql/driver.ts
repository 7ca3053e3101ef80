import { connect } from 'node:net';
import type { Socket } from 'node:net';
import mysql2 from 'mysql2';
import type { ConnectionOptions, Pool, PoolConnection, PoolOptions } from 'mysql2';
import type { ResultSetHeader, TypeCast } from 'mysql2';
import type { Activity, Driver, DriverConnection, DriverPool } from '../connections/driver.js';
import type { Result } from '../connections/driver.js';
import { Sockets } from '../connections/sockets.js';
import { mysql } from './dialect.js';

export type MysqlTarget = { config: PoolOptions } | { pool: Pool };

/** Overrides whatever the app's pool does to rows. */
const AS_ARRAYS = {
  rowsAsArray: true,
  nestTables: false,
  namedPlaceholders: false,
  typeCast: ((_, next) => next()) satisfies TypeCast,
};

/** Flags of the server status. */
const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;

const USE_AUTOCOMMIT = 'SET autocommit = 1';

/** A session can stop its clock, which would end leases early, and cut its results short. */
const RESET_SESSION = 'SET timestamp = DEFAULT, sql_select_limit = DEFAULT';

/** Gives a warning in such a session. Only a reply without rows shows us the server status. */
const CHECK_SESSION = `DO CAST(IF(
  ABS(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6))) < 10000
    AND @@sql_select_limit >= @@global.sql_select_limit, '0', 'unusable') AS SIGNED)`;

/** Columns of `SHOW PROCESSLIST`. */
const ID = 0;
const INFO = 7;

const LOOPBACK = /^(localhost|127(\.\d+){3}|::1)$/i;

/** A restart ends every connection, so each has to ask only once. */
const serverStarts = new WeakMap<object, number>();

/** The driver's types leave out where a pool keeps its connections' settings. */
export const configOf = (pool: Pool) => pool.config as { connectionConfig: ConnectionOptions };

export class MysqlDriver implements Driver {
  readonly begin = 'BEGIN';
  readonly forShare = 'LOCK IN SHARE MODE';
  readonly sharedPool?: Pick<DriverPool, 'lend'>;
  private readonly sockets = new Sockets();

  constructor(
    private readonly target: MysqlTarget,
    private readonly timeout: number,
  ) {
    if ('pool' in target) this.sharedPool = { lend: () => lendFrom(target.pool, false) };
  }

  openPool(connectionLimit: number): DriverPool {
    const { target } = this;
    const pool =
      'pool' in target
        ? copyPool(target.pool, connectionLimit)
        : createPool(target.config, connectionLimit);
    const { connectionConfig } = configOf(pool);
    connectionConfig.connectTimeout = this.timeout;
    connectionConfig.stream ??= () => {
      const { socketPath, host, port = 3306, keepAliveInitialDelay } = connectionConfig;
      const socket = socketPath ? connect(socketPath) : connect(port, host);
      return this.sockets.track(socket.setNoDelay().setKeepAlive(true, keepAliveInitialDelay));
    };
    return {
      lend: () => lendFrom(pool, true),
      end: () => new Promise((resolve) => pool.end(resolve)),
    };
  }

  async schemaOf(connection: DriverConnection): Promise<string | undefined> {
    const name = (await connection.query('SELECT DATABASE()')).rows[0]?.[0] as string | null;
    return name ? mysql2.escapeId(String(name), true) : undefined;
  }

  async activity(connection: DriverConnection): Promise<Activity[]> {
    const { rows } = await connection.query('SHOW PROCESSLIST');
    return rows.map((row) => ({ id: Number(row[ID]), sql: String(row[INFO]) }));
  }

  terminate(connection: DriverConnection, id: number): Promise<unknown> {
    return connection.query(`KILL ${id}`);
  }

  close(pending: Promise<unknown>[]): Promise<void> {
    return this.sockets.closeAfter(pending);
  }
}

function createPool(options: PoolOptions, connectionLimit: number): Pool {
  const pool = mysql2.createPool({ ...options, connectionLimit, trace: false });
  // Without TLS, MySQL's default authentication needs the server's public key. The driver does not
  // ask for it, since someone on the network could swap it. On loopback there is no network.
  // It is set afterwards, since older drivers warn about an option that they do not know.
  if (LOOPBACK.test(options.host ?? 'localhost')) {
    configOf(pool).connectionConfig.allowPublicKeyRetrieval =
      options.allowPublicKeyRetrieval ?? true;
  }
  return pool;
}

function copyPool(shared: Pool, connectionLimit: number): Pool {
  const pool = mysql2.createPool({ connectionLimit });
  const { connectionConfig } = configOf(shared);
  configOf(pool).connectionConfig = Object.create(
    Object.getPrototypeOf(connectionConfig) as object,
    Object.getOwnPropertyDescriptors(connectionConfig),
  ) as ConnectionOptions;
  return pool.on('connection', (connection) => {
    shared.emit('connection', connection);
    // A server that refuses this has refused the app's hooks too.
    connection.query(RESET_SESSION, () => undefined);
  });
}

function lendFrom(pool: Pool, isOurs: boolean): Promise<DriverConnection> {
  return new Promise((resolve, reject) => {
    pool.getConnection((error, client) =>
      error ? reject(error) : resolve(new MysqlConnection(client, isOurs)),
    );
  });
}

class MysqlConnection implements DriverConnection {
  private lost?: () => void;

  constructor(
    readonly client: PoolConnection,
    private readonly isOurs: boolean,
  ) {
    client.on('error', this.onEnd).on('end', this.onEnd);
  }

  get bytesSent(): number {
    return this.socket.bytesWritten;
  }

  async query(sql: string, values?: unknown[]): Promise<Result> {
    const result = await this.send(sql, values);
    if (Array.isArray(result)) return { rows: result, affected: 0 };
    // An asynchronous connect hook of the app's can turn autocommit off after we have turned it on.
    if (this.isOurs && result.affectedRows > 0 && !(result.serverStatus & AUTOCOMMIT)) {
      await this.send(USE_AUTOCOMMIT);
    }
    return { rows: [], affected: result.affectedRows };
  }

  async setUp(): Promise<void> {
    await this.send(USE_AUTOCOMMIT);
    // Now, so that no statement waits for it while another connection is free.
    await this.startedAt();
  }

  async startedAt(): Promise<number> {
    if (!serverStarts.has(this.client)) {
      const now = Number((await this.query(`SELECT ${mysql.clock}`)).rows[0]?.[0]);
      const uptime = Number((await this.query("SHOW GLOBAL STATUS LIKE 'Uptime'")).rows[0]?.[1]);
      serverStarts.set(this.client, now - (uptime + 1) * 1e6);
    }
    return serverStarts.get(this.client)!;
  }

  async isUsable(): Promise<boolean> {
    const check = this.isOurs ? 'DO 0' : CHECK_SESSION;
    const { serverStatus, warningStatus } = (await this.send(check)) as ResultSetHeader;
    return warningStatus === 0 && (serverStatus & (IN_TRANSACTION | AUTOCOMMIT)) === AUTOCOMMIT;
  }

  onLost(listener: () => void): void {
    this.lost = listener;
  }

  release(): void {
    this.client.off('error', this.onEnd).off('end', this.onEnd).release();
  }

  /** The driver's own way only half closes the socket, which a silent server leaves open. */
  destroy(): void {
    this.lost = undefined;
    this.client.destroy();
    this.socket.destroy();
  }

  private get socket(): Socket {
    return (this.client as PoolConnection & { stream: Socket }).stream;
  }

  private send(sql: string, values?: unknown[]): Promise<unknown[][] | ResultSetHeader> {
    return new Promise((resolve, reject) => {
      const settle = (error: Error | null, result: unknown) =>
        error ? reject(error) : resolve(result as unknown[][] | ResultSetHeader);
      if (values) this.client.execute({ sql, values, ...AS_ARRAYS }, settle);
      else this.client.query({ sql, ...AS_ARRAYS }, settle);
    });
  }

  private readonly onEnd = (): void => this.lost?.();
}
