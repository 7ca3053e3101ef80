import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import type { ConnectionOptions } from 'node:tls';
import { Cluster, Redis } from 'ioredis';
import { LockUsageError } from '../../../core/errors.js';
import { oneOf, wholeNumber } from '../../../core/validation.js';
import { decodeUrlPart, parameterValue, readStoreUrl, schemeOf } from '../../kit/url.js';
import type { StoreUrl, UrlSyntax } from '../../kit/url.js';

type Url = StoreUrl<unknown>;
export type StoreSyntax<Options> = Pick<UrlSyntax<Options>, 'owner' | 'options'>;

const SCHEMES = ['redis', 'rediss', 'redis+sentinel', 'redis+cluster'];
const TEXTS = ['sentinelUsername', 'sentinelPassword', 'keyPrefix', 'connectionName'];
const TLS_FILES = { tlsCa: 'ca', tlsCert: 'cert', tlsKey: 'key' };
/** Settings of ioredis that a URL shared with the app may have. The store's sockets use their own. */
const UNUSED = [
  ...['connectTimeout', 'commandTimeout', 'socketTimeout', 'maxRetriesPerRequest', 'protocol'],
  ...['enableReadyCheck', 'enableOfflineQueue', 'enableAutoPipelining', 'lazyConnect', 'noDelay'],
];
const parameters = [
  ...TEXTS,
  ...Object.keys(TLS_FILES),
  'tlsServername',
  'tls',
  'ssl',
  'db',
  'family',
  'keepAlive',
  ...UNUSED,
];

/** Reads the URL of a server, a Sentinel group or a Cluster. It opens nothing. */
export function readUrl<Options>(text: string, syntax: StoreSyntax<Options>) {
  const url = readStoreUrl(text, {
    ...syntax,
    schemes: SCHEMES,
    schemeIsOptional: true,
    parameters,
  });
  const isSocket = !schemeOf(text) && url.hosts.length === 0 && url.path !== '';
  const template = isSocket
    ? new Redis({ ...clientOptions(url, ''), path: url.path })
    : templateFor(url);
  return { template, urlOptions: url.options };
}

/** Reads a URL whose hosts are independent servers with the same settings. */
export function readServersUrl<Options>(
  text: string,
  scheme: string,
  syntax: StoreSyntax<Options>,
) {
  const url = readStoreUrl(text, { ...syntax, schemes: [scheme], parameters });
  return { servers: serversOf(url), urlOptions: url.options };
}

function serversOf(url: Url) {
  const options = clientOptions(url, url.path.slice(1));
  return nodesOf(url, 6379).map((node) => ({ ...options, ...node }));
}

function templateFor(url: Url): Redis | Cluster {
  if (url.scheme === 'redis+sentinel') {
    const [, name, db = ''] = url.path.split('/').map(decodeUrlPart);
    if (!name) throw new LockUsageError("A Sentinel URL must end with the master's name");
    const options = withSeedNames(clientOptions(url, db), url);
    const tls = { enableTLSForSentinelMode: !!options.tls, sentinelTLS: options.tls };
    return new Redis({ ...options, ...tls, sentinels: nodesOf(url, 26379), name });
  }
  if (url.scheme === 'redis+cluster') {
    const redisOptions = withSeedNames(clientOptions(url, url.path.slice(1)), url);
    oneOf('db', redisOptions.db, [0]);
    return new Cluster(nodesOf(url, 6379), {
      lazyConnect: true,
      redisOptions,
      // ioredis would connect by address, and the certificate names the host.
      dnsLookup: (host, done) => done(null, host),
    });
  }
  if (url.hosts.length > 1) {
    throw new LockUsageError(
      'A URL with several hosts needs redis+sentinel:// or redis+cluster://',
    );
  }
  return new Redis(serversOf(url)[0]!);
}

function nodesOf({ hosts }: Url, defaultPort: number) {
  if (hosts.length === 0) throw new LockUsageError('The Redis URL names no host');
  return hosts.map(({ host, port = defaultPort }) => ({ host, port }));
}

function clientOptions(url: Url, dbInPath: string) {
  const { username, password, parameters: given } = url;
  const db = wholeNumber('db', parameterValue('db', dbInPath || (given.db ?? '0')) as number, 0);
  return {
    ...Object.fromEntries(Object.entries(given).filter(([name]) => TEXTS.includes(name))),
    ...(given.family && { family: oneOf('family', Number(given.family), [0, 4, 6]) }),
    ...(given.keepAlive && { keepAlive: wholeNumber('keepAlive', Number(given.keepAlive), 0) }),
    ...{ username, password, db, tls: tlsOptions(url), lazyConnect: true },
  };
}

function tlsOptions({ scheme, parameters: given }: Url): ConnectionOptions | undefined {
  const setting = parameterValue('tls', given.tls ?? given.ssl ?? 'false');
  if (typeof setting !== 'boolean' && (typeof setting !== 'object' || Array.isArray(setting))) {
    throw new LockUsageError('Parameter "tls" of the URL must be true, false or a JSON object');
  }
  const files = Object.entries(TLS_FILES).filter(([name]) => name in given);
  const options = {
    ...(typeof setting === 'object' ? setting : undefined),
    ...Object.fromEntries(files.map(([name, option]) => [option, readPem(name, given[name]!)])),
    ...(given.tlsServername && { servername: given.tlsServername }),
  };
  return setting || scheme === 'rediss' || Object.keys(options).length > 0 ? options : undefined;
}

function readPem(name: string, file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new LockUsageError(`Parameter "${name}" of the URL must name a PEM file (${code})`);
  }
}

/** Sentinel and Cluster announce nodes by address, so a certificate for a host of the URL will do. */
function withSeedNames(options: ReturnType<typeof clientOptions>, { hosts }: Url) {
  if (!options.tls) return options;
  const check: typeof checkServerIdentity = (host, certificate) => {
    const isSeed = hosts.some((seed) => !checkServerIdentity(seed.host, certificate));
    return isIP(host) && isSeed ? undefined : checkServerIdentity(host, certificate);
  };
  return { ...options, tls: { ...options.tls, checkServerIdentity: check } };
}
