import type { CasSubscriber } from '../../kit/cas/backend.js';

export interface Result {
  /** Drivers can be set to give numbers, text or bytes, so read cells with `Number` or `String`. */
  readonly rows: unknown[][];
  readonly affected: number;
}

/** A connection on loan from a driver's pool. */
export interface DriverConnection {
  /** The driver's own object, which stays the same from loan to loan. */
  readonly client: object;
  /** Grows whenever anyone uses the connection. `NaN` if the driver does not tell. */
  readonly bytesSent: number;
  /** Placeholders are `?`, and the server binds them. */
  query(sql: string, values?: unknown[]): Promise<Result>;
  /** Readies a new connection that the app will never use. */
  setUp(): Promise<void>;
  /** Asks whether the next statement would commit by itself, and see the true time and all rows. */
  isUsable(): Promise<boolean>;
  /** A time before the server started, where `Dialect.server` outlasts a restart. */
  startedAt?(): Promise<number>;
  /** Calls back if the connection ends during the loan. */
  onLost(listener: () => void): void;
  release(): void;
  destroy(): void;
}

export interface DriverPool {
  lend(): Promise<DriverConnection>;
  end(): Promise<unknown>;
}

/** A statement that the server is running, or the last one of an open transaction. */
export interface Activity {
  /** The server's id for the connection. */
  readonly id: number;
  /** At least the start of the statement. */
  readonly sql: string;
}

/** All that differs between the client libraries and their servers' handling of connections. */
export interface Driver {
  /** The app's pool, if the store was given one. */
  readonly sharedPool?: Pick<DriverPool, 'lend'>;
  /** Opens a transaction, in which the caller sends something at least every few seconds. */
  readonly begin: string;
  /** Ends a `SELECT` that takes a shared lock on its rows. */
  readonly forShare: string;
  /** A pool of our own, with the settings and connect hooks of the app's pool if there is one. */
  openPool(size: number): DriverPool;
  /** The quoted schema in which the connection finds the quoted table, or would create it. */
  schemaOf(connection: DriverConnection, table: string): Promise<string | undefined>;
  activity(connection: DriverConnection): Promise<Activity[]>;
  /** Makes the server end the connection with this id. */
  terminate(connection: DriverConnection, id: number): Promise<unknown>;
  /** Starts to receive the session's notifications, where the database has a way to send them. */
  listen?(session: string, listener: CasSubscriber): void;
  /** Gives `pending` a moment to settle, and then destroys the sockets that are still open. */
  close(pending: Promise<unknown>[]): Promise<void>;
}
