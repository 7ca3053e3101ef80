import { ConnectionString } from 'connection-string';
import { Cluster, Redis } from 'ioredis';
import { LockUsageError } from '../../core/errors.js';
import { checkOptionNames, oneOf, wholeNumber } from '../../core/validation.js';
import { storeOptionsFromQuery } from '../kit/url-options.js';

const TEXT_PARAMETERS = [
  ...['username', 'password', 'sentinelUsername', 'sentinelPassword'],
  ...['keyPrefix', 'connectionName'],
];
const VALUE_PARAMETERS = ['db', 'family', 'tls'] as const;

type Values = { db?: number; family?: number; tls?: boolean };
type ClientOptions = ReturnType<typeof clientOptions>;

const malformed = () =>
  new LockUsageError('The Redis URL is malformed; percent-encode special characters in it');

export function readUrl<Options extends object>(
  url: string,
  optionNames: readonly (keyof Options & string)[],
) {
  const [, scheme = 'redis', address = '', search = ''] = /^(?:([\w+]+):\/\/)?([^?]*)(.*)/s.exec(
    url,
  )!;
  // What follows a bare "?" in a password must not be quoted as an unknown parameter.
  if (search.includes('@')) throw malformed();
  const query = Object.fromEntries(new URLSearchParams(search));
  checkOptionNames('a Redis URL', query, [...optionNames, ...TEXT_PARAMETERS, ...VALUE_PARAMETERS]);
  const options = clientOptions(query);
  const urlOptions = storeOptionsFromQuery<Options>(query, optionNames);
  try {
    return { template: templateFor(scheme.toLowerCase(), address, options), urlOptions };
  } catch (error) {
    // The parser's message may quote the password.
    throw error instanceof LockUsageError ? error : malformed();
  }
}

function clientOptions(query: Record<string, string>) {
  const { db, family, tls = false } = storeOptionsFromQuery<Values>(query, VALUE_PARAMETERS);
  const texts = Object.entries(query).filter(([name]) => TEXT_PARAMETERS.includes(name));
  return {
    ...Object.fromEntries(texts),
    ...(db !== undefined && { db: wholeNumber('db', db, 0) }),
    ...(family !== undefined && { family: oneOf('family', family, [0, 4, 6]) }),
    ...(oneOf('tls', tls, [true, false]) && { tls: {} }),
    lazyConnect: true,
  };
}

function templateFor(scheme: string, address: string, options: ClientOptions): Redis | Cluster {
  switch (scheme) {
    case 'redis':
    case 'rediss': {
      const isSocket = address.startsWith('/');
      const client = new Redis(isSocket ? address : `${scheme}://${address}`, options);
      wholeNumber('db', client.options.db ?? 0, 0);
      return client;
    }
    case 'redis+sentinel': {
      const { nodes, path, credentials } = readNodes(address, 26379);
      const [name, db = options.db ?? 0] = path;
      if (!name) throw new LockUsageError("A Sentinel URL must end with the master's name");
      const tls = options.tls && { enableTLSForSentinelMode: true, sentinelTLS: options.tls };
      const primary = { ...options, ...credentials, ...tls, db: wholeNumber('db', Number(db), 0) };
      return new Redis({ ...primary, sentinels: nodes, name });
    }
    case 'redis+cluster': {
      const { nodes, path, credentials } = readNodes(address, 6379);
      oneOf('db', Number(path[0] ?? options.db ?? 0), [0]);
      return new Cluster(nodes, {
        lazyConnect: true,
        redisOptions: { ...options, ...credentials },
      });
    }
    default:
      throw new LockUsageError(
        'A Redis URL must start with redis://, rediss://, redis+sentinel:// or redis+cluster://',
      );
  }
}

function readNodes(address: string, defaultPort: number) {
  // The parser would read a plus sign in a password as a space.
  const parts = new ConnectionString(`redis://${address.replaceAll('+', '%2B')}`);
  const { hosts = [], path = [], user, password } = parts;
  if (hosts.length === 0) throw new LockUsageError('The Redis URL names no host');
  return {
    nodes: hosts.map(({ name = 'localhost', port = defaultPort }) => ({
      host: name.replace(/^\[|\]$/g, ''),
      port,
    })),
    path,
    credentials: { ...(user && { username: user }), ...(password && { password }) },
  };
}
