import { Socket } from 'node:net';
import pg from 'pg';
import type { ClientConfig, Pool, PoolClient, PoolConfig, QueryArrayResult } from 'pg';
import type { CasSubscriber } from '../../kit/cas/backend.js';
import type { Activity, Driver, DriverConnection, DriverPool } from '../connections/driver.js';
import type { Result } from '../connections/driver.js';
import { Sockets } from '../connections/sockets.js';
import { Subscriber } from './notifications.js';
import { isDirect } from './pooler.js';

export type PostgresTarget = { config: PoolConfig } | { pool: Pool };

/** Cells stay text, whatever parsers the app has registered. */
const AS_TEXT = { getTypeParser: () => String } as ClientConfig['types'];

const IN_FAILED_TRANSACTION = '25P02';

/** A role that a connect hook has set may not see or end the connections of the login role. */
const AS_LOGIN_ROLE = 'SET LOCAL ROLE NONE;';

/**
 * A plan that was made for a small table must not scan it once it has grown. A scan that cannot be
 * avoided then seems so costly that the server would compile it.
 */
const SETTINGS_FOR_KEPT_PLANS = `set_config('enable_seqscan', 'off', false),
  CASE current_setting('jit', true) WHEN 'on' THEN set_config('jit', 'off', false) END`;

interface Statement {
  readonly text: string;
  readonly name?: string;
}

/** By their SQL. Only a session that is ours alone keeps any: planning costs more than running. */
const preparedStatements = new WeakMap<object, Map<string, Statement>>();

const ignore = () => undefined;

export class PostgresDriver implements Driver {
  /** The timeout keeps the transaction of a vanished host from holding back vacuum for hours. */
  readonly begin = `BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '60s'`;
  readonly forShare = 'FOR SHARE';
  readonly sharedPool?: Pick<DriverPool, 'lend'>;
  private readonly sockets = new Sockets();
  private readonly subscriber = new Subscriber(() => new pg.Client(this.config()));

  constructor(
    private readonly target: PostgresTarget,
    private readonly timeout: number,
  ) {
    if ('pool' in target) this.sharedPool = { lend: () => lendFrom(target.pool) };
  }

  openPool(max: number): DriverPool {
    const pool = new pg.Pool({ ...this.config(), max, min: 0 }).on('error', ignore);
    if ('pool' in this.target) {
      const shared = this.target.pool;
      pool.on('connect', (client) => shared.emit('connect', client));
    }
    return { lend: () => lendFrom(pool), end: () => pool.end() };
  }

  async schemaOf(connection: DriverConnection, table: string): Promise<string | undefined> {
    const { rows } = await connection.query(
      `SELECT quote_ident(coalesce(
        (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
          WHERE c.oid = to_regclass(?)),
        current_schema()))`,
      [table],
    );
    return (rows[0]?.[0] as string | null) ?? undefined;
  }

  async activity(connection: DriverConnection): Promise<Activity[]> {
    const { rows } = await connection.query(`${AS_LOGIN_ROLE}
      SELECT pid, left(query, 100) FROM pg_stat_activity WHERE state <> 'idle'`);
    return rows.map(([id, sql]) => ({ id: Number(id), sql: String(sql) }));
  }

  terminate(connection: DriverConnection, id: number): Promise<unknown> {
    return connection.query(`${AS_LOGIN_ROLE} SELECT pg_terminate_backend(${id})`);
  }

  listen(session: string, listener: CasSubscriber): void {
    this.subscriber.listen(session, listener);
  }

  close(pending: Promise<unknown>[]): Promise<void> {
    return this.sockets.closeAfter([this.subscriber.close(), ...pending]);
  }

  private config(): PoolConfig {
    const stream = () => this.sockets.track(new Socket());
    const ours = { connectionTimeoutMillis: this.timeout, keepAlive: true };
    if ('config' in this.target) return { ...this.target.config, stream, ...ours };
    const { options, Client } = this.target.pool as Pool & Pick<PoolConfig, 'Client'>;
    // Another kind of client, such as one over WebSocket, makes its own stream.
    const transport = Client === pg.Client ? { stream } : { Client };
    // A pool hides its password from a spread.
    return { ...transport, ...options, password: options.password, ...ours };
  }
}

const lendFrom = async (pool: Pool) => new PostgresConnection(await pool.connect());

class PostgresConnection implements DriverConnection {
  private lost?: () => void;

  constructor(readonly client: PoolClient & { binary?: boolean }) {
    client.on('error', this.onError);
  }

  get bytesSent(): number {
    return this.socket?.bytesWritten ?? NaN;
  }

  async query(sql: string, values?: unknown[]): Promise<Result> {
    const { text, name } = this.statementFor(sql, values);
    const results = await this.sendAsText({ text, name, values, rowMode: 'array', types: AS_TEXT });
    const { rows, rowCount } = [results].flat().at(-1)!;
    return { rows, affected: rowCount ?? 0 };
  }

  async setUp(): Promise<void> {
    const sql = `SELECT ${SETTINGS_FOR_KEPT_PLANS} WHERE ${isDirect(this.client)}`;
    if ((await this.query(sql)).rows.length > 0) preparedStatements.set(this.client, new Map());
  }

  /** The two times are the same only in the first statement of a transaction. */
  async isUsable(): Promise<boolean> {
    try {
      const { rows } = await this.query('SELECT transaction_timestamp() = statement_timestamp()');
      return rows[0]?.[0] === 't';
    } catch (error) {
      if ((error as { code?: string }).code === IN_FAILED_TRANSACTION) return false;
      throw error;
    }
  }

  onLost(listener: () => void): void {
    this.lost = listener;
  }

  release(): void {
    this.client.off('error', this.onError).release();
  }

  /** The driver's own way waits for the server to close an idle connection. */
  destroy(): void {
    this.lost = undefined;
    this.client.release(true);
    this.socket?.destroy();
  }

  /** The native client has none. */
  private get socket(): Socket | undefined {
    return (this.client as Partial<pg.Client>).connection?.stream as Socket | undefined;
  }

  private statementFor(sql: string, values: unknown[] | undefined): Statement {
    const prepared = values && preparedStatements.get(this.client);
    const known = prepared?.get(sql);
    if (known) return known;
    let count = 0;
    const text = sql.replace(/"[^"]*"|\?/g, (match) => (match === '?' ? `$${++count}` : match));
    const statement = { text, name: prepared && `lock_${prepared.size}` };
    prepared?.set(sql, statement);
    return statement;
  }

  /** A statement cannot opt out of its client's `binary`, which `query` reads before it returns. */
  private sendAsText(config: pg.QueryArrayConfig): Promise<QueryArrayResult<unknown[]>> {
    const { binary } = this.client;
    this.client.binary = false;
    try {
      return this.client.query(config);
    } finally {
      this.client.binary = binary;
    }
  }

  private readonly onError = (): void => this.lost?.();
}
