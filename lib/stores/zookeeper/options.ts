import { ConnectionString } from 'connection-string';
import { LockUsageError } from '../../core/errors.js';
import {
  checkOptionNames,
  type Duration,
  duration,
  invalid,
  oneOf,
} from '../../core/validation.js';
import type { StoreOptions } from '../../contract/store.js';
import { type CuratorRecipe, encodeKey } from './layout.js';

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

export interface Server {
  readonly host: string;
  readonly port: number;
}

export interface Settings {
  readonly servers: readonly Server[];
  /** The chroot and the prefix. Empty for ZooKeeper's own root. */
  readonly root: string;
  readonly sessionTimeout: number;
  readonly digest: string | undefined;
  readonly acl: readonly { scheme: string; id: string; bits: number }[];
  readonly curator: CuratorRecipe;
}

export function readSettings(connectString: string, options: ZookeeperStoreOptions): Settings {
  const known = ['prefix', 'tokenOffset', 'sessionTimeout', 'auth', 'acl', 'curator'];
  checkOptionNames('zookeeperStore', options, known);
  const { prefix = '/locks', sessionTimeout = 30_000, curator = RECIPES[0] } = options;
  const { servers, chroot, credentials } = parseConnectString(connectString);
  const { auth = credentials } = options;
  const { acl = [auth ? { scheme: 'auth' } : { scheme: 'world', id: 'anyone' }] } = options;
  return {
    servers,
    root: readPath('chroot', chroot) + readPath('prefix', prefix),
    sessionTimeout: duration('sessionTimeout', sessionTimeout, { min: 100 }),
    digest: auth === undefined ? undefined : readDigest(auth),
    acl: readAcl(acl),
    curator: oneOf('curator', curator, RECIPES),
  };
}

function parseConnectString(text: string) {
  // No part of the text is quoted, since it may hold a password.
  const malformed = new LockUsageError(
    "zookeeperStore needs its servers as 'host:port,host:port', with or without a /chroot, and its options as an object",
  );
  const [, address, chroot = ''] =
    /^(?:zookeeper:\/\/)?([^/?]+)(\/[^/?][^?]*|\/)?$/i.exec(String(text).trim()) ?? [];
  if (typeof text !== 'string' || !address) throw malformed;
  let parts;
  try {
    parts = new ConnectionString(address.replace(/\s*,\s*/g, ','));
  } catch {
    throw malformed;
  }
  const { hosts = [], user, password = '' } = parts;
  const servers = hosts.map(({ name = '', port = DEFAULT_PORT }) => ({
    host: name.replace(/^\[|]$/g, ''),
    port,
  }));
  if (servers.length === 0 || servers.some(({ host }) => !host)) throw malformed;
  return { servers, chroot, credentials: user ? { username: user, password } : undefined };
}

function readPath(option: string, path: string): string {
  const isLegal = (name: string) =>
    name.isWellFormed() && encodeKey(name) === name.replaceAll('%', '%25');
  const names = typeof path === 'string' && path.split('/').filter(Boolean);
  if (names && names.every(isLegal)) return names.map((name) => `/${name}`).join('');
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

function readAcl(acl: readonly ZookeeperAcl[]): Settings['acl'] {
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
