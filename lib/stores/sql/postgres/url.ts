import type { PoolConfig } from 'pg';
import { LockUsageError } from '../../../core/errors.js';
import { decodeUrlPart, parameterValue, readStoreUrl } from '../../kit/url.js';
import { OPTION_NAMES } from '../settings.js';
import type { SqlStoreOptions } from '../settings.js';

const DRIVER_PARAMETERS = [
  ...['host', 'port', 'options', 'application_name', 'fallback_application_name'],
  ...['ssl', 'sslmode', 'sslcert', 'sslkey', 'sslrootcert', 'sslnegotiation', 'uselibpqcompat'],
  ...['statement_timeout', 'lock_timeout', 'query_timeout', 'idle_in_transaction_session_timeout'],
  ...['client_encoding', 'binary'],
];

/** `pg` ignores these, but an app's one database URL often holds them for libpq or Prisma. */
const TOLERATED_PARAMETERS = [
  ...['channel_binding', 'connect_timeout', 'gssencmode', 'target_session_attrs', 'keepalives'],
  ...['keepalives_idle', 'keepalives_interval', 'keepalives_count', 'tcp_user_timeout'],
  ...['schema', 'pgbouncer', 'connection_limit', 'pool_timeout', 'socket_timeout', 'sslaccept'],
];

export function readPostgresUrl(url: string): { config: PoolConfig; options: SqlStoreOptions } {
  const parts = readStoreUrl<SqlStoreOptions>(url, {
    owner: 'postgresStore',
    schemes: ['postgres', 'postgresql'],
    options: OPTION_NAMES,
    parameters: [...DRIVER_PARAMETERS, ...TOLERATED_PARAMETERS],
  });
  const { username = '', password = '', hosts, parameters, options } = parts;
  if (hosts.length > 1) throw new LockUsageError('postgresStore takes one host: the primary');

  // The driver reads its TLS parameters only from a URL, so it gets one with every part escaped.
  const query = new URLSearchParams(parameters);
  for (const [name, value] of Object.entries(hosts[0] ?? {})) {
    if (value && !query.has(name)) query.set(name, String(value));
  }
  const ssl = parameterValue('ssl', parameters.ssl ?? '');
  const isSslValue = typeof ssl === 'object' || ssl === false;
  if (isSslValue) query.delete('ssl');
  const credentials = [username, password].map(encodeURIComponent).join(':');
  const path = encodeURI(decodeUrlPart(parts.path || '/')).replace(/[?#]/g, encodeURIComponent);
  const connectionString = `postgres://${credentials}@${path}?${query.toString()}`;
  return { config: { connectionString, ...(isSslValue && { ssl: ssl ?? false }) }, options };
}
