import type { LockStore, StoreOptions } from '../contract/store.js';
import { LockUsageError } from '../core/errors.js';
import { COMMON_OPTIONS } from './kit/options.js';
import { readStoreUrl, schemeOf } from './kit/url.js';
import { memoryStore } from './memory/index.js';

type StoreFactory = (url: string) => LockStore | Promise<LockStore>;

const memory: StoreFactory = (url) => {
  const syntax = { owner: 'memoryStore', schemes: ['memory'], options: COMMON_OPTIONS };
  return memoryStore(readStoreUrl<StoreOptions>(url, syntax).options);
};

// Loaded on demand, so that only the driver in use has to be installed.
const redis: StoreFactory = async (url) => (await import('./redis/index.js')).redisStore(url);
const redlock: StoreFactory = async (url) => (await import('./redlock/from-url.js')).fromUrl(url);
const zookeeper: StoreFactory = async (url) =>
  (await import('./zookeeper/index.js')).zookeeperStore(url);
const postgres: StoreFactory = async (url) =>
  (await import('./sql/postgres/index.js')).postgresStore(url);
const mysql: StoreFactory = async (url) => (await import('./sql/mysql/index.js')).mysqlStore(url);

const FACTORIES = new Map([
  ['memory', memory],
  ['redis', redis],
  ['rediss', redis],
  ['redis+sentinel', redis],
  ['redis+cluster', redis],
  ['redlock', redlock],
  ['zookeeper', zookeeper],
  ['postgres', postgres],
  ['postgresql', postgres],
  ['mysql', mysql],
  ['mariadb', mysql],
]);

/** The store that a URL such as `redis://localhost:6379?prefix=shop:` describes. */
export async function storeFromUrl(url: string): Promise<LockStore> {
  const create = FACTORIES.get(schemeOf(url) ?? '');
  if (create) return create(url.trim());
  const schemes = [...FACTORIES.keys()].map((scheme) => `${scheme}://`).join(', ');
  throw new LockUsageError(`A store URL must start with one of ${schemes}`);
}
