import { LockUsageError } from '../../core/errors.js';
import {
  checkOptionNames,
  type Duration,
  duration,
  invalid,
  oneOf,
} from '../../core/validation.js';
import type { StoreOptions } from '../../contract/store.js';
import { COMMON_OPTIONS, mergeOptions, readCommonOptions } from '../kit/options.js';
import { readStoreUrl, type UrlSyntax } from '../kit/url.js';
import type { ClientSettings } from './client/settings.js';
import { type CuratorRecipe, encodeKey } from './tree/format.js';

/** In the order of ZooKeeper's permission bits. */
const PERMISSIONS = ['read', 'write', 'create', 'delete', 'admin'] as const;
const RECIPES = ['InterProcessReadWriteLock', 'InterProcessMutex'] as const;
const DEFAULT_PORT = 2181;

export interface ZookeeperAcl {
  /** Such as `world`, `auth`, `digest` or `ip`. */
  scheme: string;
  /** Such as `anyone` or `10.0.0.0/8`. The `auth` scheme needs none. */
  id?: string;
  /** Default: all. */
  permissions?: readonly (typeof PERMISSIONS)[number][];
}

export interface ZookeeperStoreOptions extends StoreOptions {
  /** The node under which locks live. Default `/locks`. */
  prefix?: string;
  /** How long the locks of a crashed or cut-off process stay taken. Default 30 s. */
  sessionTimeout?: Duration;
  /** Credentials for the `digest` scheme. */
  auth?: { username: string; password: string };
  /** For the nodes that the store makes. Default: only the user in `auth`, or else anyone. */
  acl?: readonly ZookeeperAcl[];
  /** The Curator recipe that shares these locks. Default `InterProcessReadWriteLock`. */
  curator?: CuratorRecipe;
}

export interface ZookeeperSettings extends ClientSettings {
  readonly curator: CuratorRecipe;
  readonly tokenOffset: number;
}

const URL_SYNTAX: UrlSyntax<ZookeeperStoreOptions> = {
  owner: 'zookeeperStore',
  schemes: ['zookeeper'],
  schemeIsOptional: true,
  options: [...COMMON_OPTIONS, 'sessionTimeout', 'acl', 'curator'],
};

export function readSettings(url: string, given: ZookeeperStoreOptions): ZookeeperSettings {
  if (typeof url !== 'string') throw noServers();
  const { hosts, path, username, password = '', options: inUrl } = readStoreUrl(url, URL_SYNTAX);
  if (hosts.length === 0) throw noServers();
  const options = mergeOptions(URL_SYNTAX.owner, [...URL_SYNTAX.options, 'auth'], given, inUrl);
  const { prefix, tokenOffset } = readCommonOptions(options, '/locks');
  const { sessionTimeout = 30_000, curator = RECIPES[0] } = options;
  const { auth = (username ?? password) ? { username: username ?? '', password } : undefined } =
    options;
  const { acl = [auth ? { scheme: 'auth' } : { scheme: 'world', id: 'anyone' }] } = options;
  return {
    servers: hosts.map(({ host, port = DEFAULT_PORT }) => ({ host, port })),
    // The chroot is not percent-decoded, as ZooKeeper's own clients take it as it is.
    root: readPath('chroot', path) + readPath('prefix', prefix),
    sessionTimeout: duration('sessionTimeout', sessionTimeout, { min: 100 }),
    digest: auth === undefined ? undefined : readDigest(auth),
    acl: readAcl(acl),
    curator: oneOf('curator', curator, RECIPES),
    tokenOffset,
  };
}

const noServers = () =>
  new LockUsageError(
    "zookeeperStore needs its servers as 'host:port,host:port', with or without a /chroot, and its options as an object",
  );

function readPath(option: string, path: string): string {
  const isLegal = (name: string) =>
    name.isWellFormed() && encodeKey(name) === name.replaceAll('%', '%25');
  const names = path.split('/').filter(Boolean);
  if (names.every(isLegal)) return names.map((name) => `/${name}`).join('');
  throw invalid(option, "a ZooKeeper path such as '/locks'", path);
}

function readDigest(auth: NonNullable<ZookeeperStoreOptions['auth']>): string {
  checkOptionNames('"auth"', auth, ['username', 'password']);
  const { username, password } = auth;
  if (typeof username === 'string' && /^[^:]+$/.test(username) && typeof password === 'string') {
    return `${username}:${password}`;
  }
  throw new LockUsageError('Option "auth" needs a username with no colon, and a password');
}

function readAcl(acl: readonly ZookeeperAcl[]): ZookeeperSettings['acl'] {
  const malformed = new LockUsageError(
    'Option "acl" must be a list of one or more { scheme, id, permissions }, each with some permission',
  );
  if (!Array.isArray(acl) || acl.length === 0) throw malformed;
  return acl.map((entry: ZookeeperAcl) => {
    checkOptionNames('an entry of "acl"', entry, ['scheme', 'id', 'permissions']);
    const { scheme, id = '', permissions = PERMISSIONS } = entry;
    if (!scheme || typeof scheme !== 'string' || typeof id !== 'string') throw malformed;
    if (!Array.isArray(permissions) || permissions.length === 0) throw malformed;
    const bitOf = (name: unknown) =>
      1 << PERMISSIONS.indexOf(oneOf('permissions', name, PERMISSIONS));
    return { scheme, id, bits: permissions.map(bitOf).reduce((all, bit) => all | bit) };
  });
}
