import { ConnectionString } from 'connection-string';
import { LockUsageError } from '../core/errors.js';
import { memoryStore } from './memory/index.js';
import type { LockStore } from '../contract/store.js';

/** Makes a store from its URL, given as typed and as parsed. */
export type StoreUrlReader = (url: string, parts: ConnectionString) => LockStore;

const redis = () => import('./redis/from-url.js');
const postgres = () => import('./sql/postgres/from-url.js');
const mysql = () => import('./sql/mysql/from-url.js');

// Loaded on demand, so that only the driver in use has to be installed.
const readers = new Map<string, () => Promise<{ fromUrl: StoreUrlReader }>>([
  ['memory', () => Promise.resolve({ fromUrl: () => memoryStore() })],
  ['redis', redis],
  ['rediss', redis],
  ['redis+sentinel', redis],
  ['redis+cluster', redis],
  ['redlock', () => import('./redlock/from-url.js')],
  ['zookeeper', () => import('./zookeeper/from-url.js')],
  ['postgres', postgres],
  ['postgresql', postgres],
  ['mysql', mysql],
  ['mariadb', mysql],
]);

/** The store that a URL such as `redis://localhost:6379?prefix=shop:` describes. */
export async function storeFromUrl(url: string): Promise<LockStore> {
  const parts = parse(url);
  const load = readers.get(parts.protocol?.toLowerCase() ?? '');
  if (!load) {
    const schemes = [...readers.keys()].map((scheme) => `${scheme}://`).join(', ');
    throw new LockUsageError(`A store URL must start with one of ${schemes}`);
  }
  return (await load()).fromUrl(url.trim(), parts);
}

function parse(url: string): ConnectionString {
  try {
    return new ConnectionString(url);
  } catch {
    // The parser's message may quote a part of the password.
    throw new LockUsageError('The store URL is malformed; percent-encode special characters in it');
  }
}
