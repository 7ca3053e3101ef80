import { isIP } from 'node:net';
import { Redis } from 'ioredis';
import type { RedisOptions } from 'ioredis';
import { withDeadline } from '../../../core/deadline.js';
import { redacted, SetupError } from '../errors.js';
import type { ServerSetup } from '../config/setup.js';

/** How many ms of silence end a connection. Half the timeout leaves time to send again. */
export const idleTimeoutFor = (timeout: number): number => Math.max(500, timeout / 2);

/** ioredis must neither queue, resend nor reconnect: we have to know which socket a command took. */
export const bareSettings = (timeout: number) =>
  ({
    lazyConnect: true,
    enableOfflineQueue: false,
    enableReadyCheck: false,
    enableAutoPipelining: false,
    autoResendUnfulfilledCommands: false,
    autoResubscribe: false,
    retryStrategy: () => null,
    reconnectOnError: null,
    commandTimeout: undefined,
    socketTimeout: undefined,
    connectTimeout: 2 * idleTimeoutFor(timeout),
    disconnectTimeout: 0,
    noDelay: true,
    keyPrefix: '',
    stringNumbers: false,
    showFriendlyErrorStack: false,
    disableClientInfo: true,
    readOnly: false,
    role: 'master',
    failoverDetector: false,
    sentinelRetryStrategy: () => null,
    sentinelReconnectStrategy: () => 1000,
    sentinelCommandTimeout: idleTimeoutFor(timeout) / 2,
    // Only ioredis 6 knows these.
    protocol: 2,
    replyMapping: 'legacy',
    maintNotifications: 'disabled',
  }) as const;

export const addressOf = ({ path, host, port }: RedisOptions): string => path ?? `${host}:${port}`;

/** A client with the addresses, credentials and TLS settings of `options`, not yet connected. */
export function createClient(options: RedisOptions, timeout: number, failoverDetector = false) {
  const { tls, host = '', sentinels } = options;
  // Node sends no server name unless it is told to, and hosted services route by it.
  const named =
    tls && !sentinels && !isIP(host) ? { tls: { servername: host, ...(tls as object) } } : {};
  return new Redis({ ...options, ...named, ...bareSettings(timeout), failoverDetector });
}

const ignore = () => undefined;

/** ioredis hears only a socket's first error. A TLS socket can have two, which would end the process. */
export function onError(client: Redis, listener: (error: Error) => void = ignore): void {
  client.on('error', (error) => {
    client.stream?.off('error', ignore).on('error', ignore);
    listener(error);
  });
}

/** Explains a connection that the server closed before the handshake was over. */
export function closedEarly({ stream }: Redis): Error {
  if (!stream?.bytesRead) return new Error('Redis closed the connection');
  return new Error(
    'The server closed the connection during the handshake. Proxies such as twemproxy do so on INFO; connect to Redis itself',
  );
}

/** A server that wants TLS answers a plain request with nothing. */
export function withTlsHint({ options, stream }: Redis, fault: unknown): unknown {
  if (options.tls || !stream?.bytesWritten || stream.bytesRead > 0) return fault;
  return new Error(`${redacted(fault).message}; if the server needs TLS, add ?tls=true`);
}

/** What to put over a client's options. `expiresAt` is in ms since 1970. */
export async function fetchCredentials({
  credentials,
  timeout,
}: Pick<ServerSetup, 'credentials' | 'timeout'>) {
  if (!credentials) return undefined;
  const limit = 4 * idleTimeoutFor(timeout);
  let given;
  try {
    given = await withDeadline(Promise.resolve(credentials()), limit, () => {
      throw new Error(`no result in ${limit} ms`);
    });
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    throw new Error(`The "credentials" function failed: ${reason}`, { cause });
  }
  const { username, password, expiresAt } = given ?? {};
  const expiry = Number(expiresAt ?? Infinity);
  // Seconds since 1970 would pass for a time long ago.
  if (typeof password !== 'string' || typeof (username ?? '') !== 'string' || !(expiry > 1e12)) {
    throw new SetupError(
      '"credentials" must give { username?, password, expiresAt? }, with a Date or milliseconds since 1970 as expiresAt',
    );
  }
  return { login: { username, password }, expiresAt: expiry };
}

/**
 * Runs `work` on a connection of its own.
 *
 * @param signal With one, the timeout is for all of the work and not for each command.
 */
export async function withClient<T>(
  node: RedisOptions,
  setup: ServerSetup,
  work: (client: Redis) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const client = createClient(node, setup.timeout);
  let cause: unknown;
  onError(client, (error) => (cause ??= error));
  const disconnect = () => client.disconnect();
  // ioredis 5 leaves a command's timer running after a disconnect, which would delay an exit.
  if (!signal) client.options.commandTimeout = setup.timeout;
  const timer = signal && setTimeout(disconnect, setup.timeout).unref();
  signal?.addEventListener('abort', disconnect);
  try {
    Object.assign(client.options, (await fetchCredentials(setup))?.login);
    signal?.throwIfAborted();
    await client.connect();
    return await work(client);
  } catch (error) {
    throw redacted(withTlsHint(client, cause ?? error));
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', disconnect);
    disconnect();
  }
}
