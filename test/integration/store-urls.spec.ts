import { spawnSync } from 'node:child_process';
import { createLockService, type LockStore, LockUsageError } from 'nestjs-distributed-lock';
import { mysqlStore } from 'nestjs-distributed-lock/mysql';
import { postgresStore } from 'nestjs-distributed-lock/postgres';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { zookeeperStore } from 'nestjs-distributed-lock/zookeeper';
import { tempFolder } from '../support/cleanup.js';
import { createCertificate } from '../support/servers/certificate.js';
import { startCluster } from '../support/servers/cluster.js';
import { startMysql } from '../support/servers/mysql.js';
import { startPostgres } from '../support/servers/postgres.js';
import { startRedis } from '../support/servers/redis.js';
import { startRedlockNodes } from '../support/servers/redlock.js';
import { startSentinel } from '../support/servers/sentinel.js';
import { startZookeeper } from '../support/servers/zookeeper.js';
import { startScript } from './ops/process.js';

/** Each password, and how a user would type it: before the host, or in the query. */
const ACCOUNTS = [
  { user: 'one', password: 'a+b=c&d', typed: 'one:a+b=c&d', query: '' },
  { user: 'two', password: 'a,b;c', typed: 'two:a,b;c', query: '' },
  { user: 'three', password: 'ab+cd=', typed: 'three', query: '&password=ab+cd=' },
  { user: 'four', password: 'p@:#é /?%', typed: 'four:p@:#é %2F%3F%25', query: '' },
];
const UNVERIFIED_TLS = 'ssl={"rejectUnauthorized":false}';

const folder = tempFolder('certificate');
const { caFile, keyFile } = createCertificate(folder.path);
afterAll(() => folder.remove());
// Under root, the databases run as nobody.
if (process.getuid?.() === 0) spawnSync('chown', ['-R', 'nobody', folder.path]);

const addRedisUser = (nodes: (server: any) => any[]) => (server, user: string, password: string) =>
  Promise.all(
    nodes(server).map((node) =>
      node.call('ACL', 'SETUSER', user, 'on', `>${password}`, '~*', '&*', '+@all'),
    ),
  );

const STORES = [
  {
    name: 'Redis',
    factory: redisStore,
    start: () => startRedis({ tls: true }),
    addUser: addRedisUser(({ nodes }) => nodes),
    hasTls: true,
  },
  {
    name: 'Sentinel',
    factory: redisStore,
    start: () => startSentinel({ downAfter: 30_000 }),
    addUser: addRedisUser(({ nodes }) => nodes.slice(0, 2)),
  },
  {
    name: 'Cluster',
    factory: redisStore,
    start: () => startCluster({ replicas: 0, nodeTimeout: 30_000 }),
    addUser: addRedisUser(({ nodes }) => nodes),
  },
  {
    name: 'Redlock',
    // redlockStore takes a list of servers, so only storeFromUrl reads its URL.
    start: () => startRedlockNodes(),
    addUser: addRedisUser(({ nodes }) => nodes),
  },
  {
    name: 'ZooKeeper',
    factory: zookeeperStore,
    start: () => startZookeeper(),
    // Any password is accepted, but only the right one opens the nodes that were made with it.
    addUser: async () => {},
  },
  {
    name: 'PostgreSQL',
    factory: postgresStore,
    async start() {
      const tls = { ssl: 'on', ssl_cert_file: caFile, ssl_key_file: keyFile };
      const server = await startPostgres({ settings: { ...tls, fsync: 'off' } });
      const rules = "'host all postgres all trust'), ('hostssl all all all scram-sha-256'";
      const file = `${server.nodes[0]!.dataFolder}/pg_hba.conf`;
      await server.query(`COPY (VALUES (${rules})) TO '${file}'`);
      await server.restart();
      return server;
    },
    addUser: (server, user: string, password: string) =>
      server.query(`CREATE USER ${user} SUPERUSER PASSWORD '${password}'`),
    hasTls: true,
  },
  {
    name: 'MariaDB',
    factory: mysqlStore,
    start: () => startMysql({ settings: { ssl_cert: caFile, ssl_key: keyFile } }),
    addUser: (server, user: string, password: string) =>
      server.query(`GRANT ALL ON app.* TO ${user}@'%' IDENTIFIED BY '${password}' REQUIRE SSL`),
    hasTls: true,
  },
];

describe.each(STORES)('a URL of $name', ({ factory, start, addUser, hasTls }: any) => {
  const services: { close(): Promise<void> }[] = [];
  let server;

  const readers = [storeFromUrl];
  if (factory) readers.push(async (url) => factory(url, { prefix: undefined }));

  const urlWith = (credentials: string, query: string) =>
    server.url.replace(/^rediss/, 'redis').replace(/\/\/(\w+@)?/, `//${credentials}@`) +
    `?${hasTls ? `${UNVERIFIED_TLS}&` : ''}${query}`;
  function locksOn(store: LockStore, storeTimeout = '20s') {
    const locks = createLockService({ store, storeTimeout, shutdownTimeout: 100, logger: false });
    services.push(locks);
    return locks;
  }
  const cli = (url: string) =>
    startScript('lib/cli/main.ts', ['show', 'k', '--timeout', '20s'], { LOCK_STORE_URL: url })
      .ended;

  beforeAll(async () => {
    server = await start();
    for (const { user, password } of ACCOUNTS) await addUser(server, user, password);
  }, 120_000);
  afterEach(() => Promise.all(services.splice(0).map((locks) => locks.close())));
  afterAll(() => server?.stop());

  it.each(ACCOUNTS)('takes the password $password', async ({ user, password, typed, query }) => {
    const escaped = urlWith(`${user}:${encodeURIComponent(password)}`, `prefix=${user}:`);
    const lock = await locksOn(await storeFromUrl(escaped)).acquire('k');

    const url = urlWith(typed, `prefix=${user}:${query}`);
    for (const read of readers) {
      expect((await locksOn(await read(url)).inspect('k')).holders).toHaveLength(1);
    }
    if (user === 'one') {
      expect(await cli(url)).toMatchObject({ code: 0, stderr: '' });
      const wrong = await storeFromUrl(urlWith(typed.replace('+', '%20'), `prefix=${user}:`));
      await expect(locksOn(wrong, '500ms').inspect('k')).rejects.toThrow('store');
    }
    await lock.release();
  });

  if (factory) {
    it('lets an option in code win', () => {
      const url = urlWith('one:x', 'tokenOffset=5');
      const offsets = [{}, { tokenOffset: 6 }].map((options) => factory(url, options).tokenOffset);
      expect(offsets).toEqual([5, 6]);
    });
  }

  it.each([
    ['one:hunter2', 'prefx=', 'Unknown option "prefx"'],
    ['one:hunter2', 'tokenOffset=many', '"tokenOffset"'],
    ['one:hunter2/x', '', 'percent-encode'],
    ['one:1?hunter2', '', 'percent-encode'],
  ])('names the slip in %s and ?%s, and no password', async (credentials, query, problem) => {
    const url = urlWith(credentials, query);
    for (const read of readers) {
      await expect(read(url)).rejects.toThrow(LockUsageError);
      await expect(read(url)).rejects.toThrow(problem);
      await expect(read(url)).rejects.not.toThrow('hunter2');
    }
  });
});

it('names a slip in the URL of the memory store, and in the CLI', async () => {
  await expect(storeFromUrl('memory://?prefx=')).rejects.toThrow('Unknown option "prefx"');
  expect((await storeFromUrl('memory://?tokenOffset=5')).tokenOffset).toBe(5);
  const { ended } = startScript('lib/cli/main.ts', ['list', '--store', 'memory://?prefx=']);
  expect(await ended).toMatchObject({ code: 2, stderr: expect.stringContaining('"prefx"') });
});

it('refuses a Redis host that is undefined, which would lock on localhost', () => {
  expect(() => redisStore({ host: undefined })).toThrow(/host/);
});
