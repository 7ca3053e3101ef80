import { Socket } from 'node:net';
import pg from 'pg';
import type { ClientConfig, Pool, PoolClient, PoolConfig, QueryArrayResult } from 'pg';
import type { CallListener, Driver, Link, Result } from '../dialect.js';
import { Sockets } from '../sockets.js';
import { CallReceiver } from './calls.js';

/** Cells stay text, whatever parsers the app has registered. */
const AS_TEXT = { getTypeParser: () => String } as ClientConfig['types'];

const ignore = () => undefined;

export class PostgresDriver implements Driver {
  private readonly sockets = new Sockets();
  private readonly pool: Pool;
  private readonly calls: CallReceiver;

  constructor(
    private readonly target: { config: PoolConfig } | { pool: Pool },
    size: number,
    timeout: number,
  ) {
    const ours = {
      stream: () => this.sockets.track(new Socket()),
      connectionTimeoutMillis: timeout,
      keepAlive: true,
    };
    this.pool =
      'config' in target
        ? new pg.Pool({ ...target.config, max: size, ...ours }).on('error', ignore)
        : target.pool;
    this.calls = new CallReceiver(() => {
      // A pool hides its password from a spread.
      const { options } = this.pool;
      return new pg.Client({ ...ours, ...options, password: options.password });
    });
  }

  async lend(): Promise<Link> {
    return new PostgresLink(await this.pool.connect());
  }

  listen(session: string, listener: CallListener): void {
    this.calls.listen(session, listener);
  }

  close(): Promise<void> {
    const isOurs = 'config' in this.target;
    return this.sockets.closeAfter([this.calls.close(), isOurs ? this.pool.end() : undefined]);
  }
}

class PostgresLink implements Link {
  inTransaction = false;
  private lost?: () => void;

  constructor(private readonly client: PoolClient) {
    client.on('error', this.onError);
  }

  /** Statements stay unnamed, as PgBouncer in transaction mode needs. */
  async query(sql: string, values?: unknown[]): Promise<Result> {
    let count = 0;
    const text = sql.replaceAll('?', () => `$${++count}`);
    const config = { text, values, rowMode: 'array', types: AS_TEXT } as const;
    const { rows, rowCount }: QueryArrayResult<unknown[]> = await this.client.query(config);
    return { rows, affected: rowCount ?? 0 };
  }

  /** The timeout keeps the transaction of a vanished host from holding back vacuum for hours. */
  async begin(): Promise<void> {
    this.inTransaction = true;
    await this.query(`
      BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL idle_in_transaction_session_timeout = '60s'`);
  }

  async commit(): Promise<void> {
    await this.query('COMMIT');
    this.inTransaction = false;
  }

  onLost(listener: () => void): void {
    this.lost = listener;
  }

  release(): void {
    this.client.off('error', this.onError).release();
  }

  destroy(): void {
    this.client.release(true);
  }

  private readonly onError = (): void => this.lost?.();
}
