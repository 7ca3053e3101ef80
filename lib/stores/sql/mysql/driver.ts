import { connect } from 'node:net';
import type { Socket } from 'node:net';
import mysql2 from 'mysql2';
import type {
  ConnectionOptions,
  Pool,
  PoolConnection,
  PoolOptions,
  ResultSetHeader,
  TypeCast,
} from 'mysql2';
import type { Driver, Link, Result } from '../dialect.js';
import { Sockets } from '../sockets.js';

/** Overrides whatever the app's pool does to rows. */
const AS_ARRAYS = {
  rowsAsArray: true,
  nestTables: false,
  namedPlaceholders: false,
  typeCast: ((_, next) => next()) satisfies TypeCast,
};

export class MysqlDriver implements Driver {
  private readonly sockets = new Sockets();
  private readonly pool: Pool;
  private readonly autocommits = new WeakMap<PoolConnection, boolean>();

  constructor(
    private readonly target: { config: PoolOptions } | { pool: Pool },
    size: number,
    timeout: number,
  ) {
    this.pool = 'config' in target ? this.createPool(target.config, size, timeout) : target.pool;
  }

  async lend(): Promise<Link> {
    const connection = await new Promise<PoolConnection>((resolve, reject) => {
      this.pool.getConnection((error, connection) => (error ? reject(error) : resolve(connection)));
    });
    return new MysqlLink(connection, this.autocommits);
  }

  async close(): Promise<void> {
    if ('pool' in this.target) return;
    await this.sockets.closeAfter([new Promise((resolve) => this.pool.end(resolve))]);
  }

  private createPool(options: PoolOptions, connectionLimit: number, connectTimeout: number): Pool {
    const stream = ({ config }: { config: ConnectionOptions }) => {
      const { socketPath, host, port = 3306 } = config;
      const socket = socketPath ? connect(socketPath) : connect(port, host);
      return this.sockets.track(socket.setNoDelay().setKeepAlive(true));
    };
    return mysql2
      .createPool({ ...options, connectionLimit, connectTimeout, stream, trace: false })
      .on('connection', (connection) => connection.query('SET autocommit = 1', () => undefined));
  }
}

class MysqlLink implements Link {
  inTransaction = false;
  private lost?: () => void;

  constructor(
    private readonly connection: PoolConnection,
    private readonly autocommits: WeakMap<PoolConnection, boolean>,
  ) {
    connection.on('error', this.onEnd).on('end', this.onEnd);
  }

  /** A session of the app's may have autocommit off, which is not ours to change. */
  async query(sql: string, values?: unknown[]): Promise<Result> {
    const commits = this.autocommits.get(this.connection) ?? (await this.askAutocommit());
    if (commits || this.inTransaction) return this.send(sql, values);
    this.inTransaction = true;
    const result = await this.send(sql, values);
    await this.commit();
    return result;
  }

  async begin(): Promise<void> {
    this.inTransaction = true;
    await this.send('BEGIN');
  }

  async commit(): Promise<void> {
    await this.send('COMMIT');
    this.inTransaction = false;
  }

  onLost(listener: () => void): void {
    this.lost = listener;
  }

  release(): void {
    this.connection.off('error', this.onEnd).off('end', this.onEnd).release();
  }

  /** The driver's own way only half closes the socket, which a silent server leaves open. */
  destroy(): void {
    this.connection.destroy();
    (this.connection as PoolConnection & { stream: Socket }).stream.destroy();
  }

  private async askAutocommit(): Promise<boolean> {
    const commits = Number((await this.send('SELECT @@autocommit')).rows[0]?.[0]) === 1;
    this.autocommits.set(this.connection, commits);
    return commits;
  }

  private send(sql: string, values?: unknown[]): Promise<Result> {
    return new Promise((resolve, reject) => {
      const settle = (error: Error | null, result: unknown) => {
        if (error) reject(error);
        else if (Array.isArray(result)) resolve({ rows: result as unknown[][], affected: 0 });
        else resolve({ rows: [], affected: (result as ResultSetHeader).affectedRows });
      };
      if (values) this.connection.execute({ sql, values, ...AS_ARRAYS }, settle);
      else this.connection.query({ sql, ...AS_ARRAYS }, settle);
    });
  }

  private readonly onEnd = (): void => this.lost?.();
}
