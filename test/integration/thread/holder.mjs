// Holds a lock with renew: 'thread', and prints what it sees as lines of JSON.
import { writeSync } from 'node:fs';
import { pathToFileURL } from 'node:url';

const { lib, url, from, key, options, steps } = JSON.parse(process.env.HOLDER);
const load = (file) => import(pathToFileURL(`${lib}/${file}.js`));
const { createLockService } = await load('index');

/** By what the store is made from. */
const stores = {
  url: async () => (await load('stores/store-from-url')).storeFromUrl(url),
  client: async () => (await load('stores/redis/index')).redisStore(await clientOf(url)),
  async cluster() {
    const { Cluster } = await import('ioredis');
    const options = { lazyConnect: true, clusterRetryStrategy: () => 1 };
    const client = new Cluster([url.replace(/^.*\/\/|,.*/g, '')], options);
    return (await load('stores/redis/index')).redisStore(client);
  },
  async clients() {
    const hosts = url.replace(/^.*\/\//, '').split(',');
    const clients = await Promise.all(hosts.map((host) => clientOf(`redis://${host}`)));
    return (await load('stores/redlock/index')).redlockStore(clients);
  },
  async credentials() {
    const { host, password } = new URL(url);
    const credentials = async () => ({ password });
    return (await load('stores/redis/index')).redisStore(`redis://${host}`, { credentials });
  },
  async 'pg pool'() {
    const { Pool, types } = (await import('pg')).default;
    const { hostname: host, port, username: user, password, pathname } = new URL(url);
    const login = { host, port, user, password: () => password, database: pathname.slice(1) };
    const pool = new Pool({ ...login, types, allowExitOnIdle: true });
    return (await load('stores/sql/postgres/index')).postgresStore(pool);
  },
  async 'mysql2 pool'() {
    const pool = (await import('mysql2/promise')).createPool({ uri: url, typeCast: () => 0 });
    afterClose = () => pool.end();
    return (await load('stores/sql/mysql/index')).mysqlStore(pool);
  },
};
let afterClose;

async function clientOf(address) {
  const { Redis } = await import('ioredis');
  return new Redis(address, { lazyConnect: true, retryStrategy: () => 1 });
}

const say = (message) => writeSync(1, `${JSON.stringify(message)}\n`);
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

const actions = {
  block: (lock, ms) => (block(ms), lock.held),
  blockUntilLost(lock, ms) {
    for (let waited = 0; waited < ms && lock.held; waited += 20) block(20);
    return lock.held;
  },
  // The release has been asked for by then, but has not left.
  blockAfterWork: (lock, ms) => (process.nextTick(block, ms), lock.held),
  extend: (lock, ttl) => lock.extend(ttl).then(() => lock.held),
  reenter: (lock) => locks.withLock(key, () => lock.held),
};

async function work(lock) {
  say('entered');
  for (const [action, argument] of steps) {
    const held = actions[action](lock, argument);
    say(held instanceof Promise ? await held : held);
  }
}

const locks = createLockService({
  store: await stores[from](),
  logger: false,
  storeTimeout: '10s',
});
await locks.withLock(key, work, { renew: 'thread', wait: '30s', ...options }).then(
  () => say('resolved'),
  (error) => say(error.code === 'LOCK_USAGE' ? error.message : error.code),
);
await locks.close();
await afterClose?.();
