import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { createLockService, type LockService } from 'nestjs-distributed-lock';
import { zookeeperStore, type ZookeeperStoreOptions } from 'nestjs-distributed-lock/zookeeper';
import zookeeper from 'node-zookeeper-client';
import { systemClock } from '../../../lib/core/clock.js';
import type { Claim } from '../../../lib/contract/store.js';
import { startProxy } from '../../support/proxy.js';
import {
  startZookeeper,
  type ZookeeperOptions,
  type ZookeeperServer,
} from '../../support/servers/zookeeper.js';
import { until } from '../../support/until.js';
import { LockProcess } from './lock-process.js';

let names = 0;
export const unique = (name: string) => `${name}${names++}x`;

/** A server for one spec file. Whatever a test opens through this is closed after it. */
export function useZookeeper(options?: ZookeeperOptions) {
  let server: ZookeeperServer;
  const closers: (() => unknown)[] = [];
  beforeAll(async () => void (server = await startZookeeper(options)), 120_000);
  afterEach(() => Promise.all(closers.splice(0).map((close) => close())));
  afterAll(() => server?.stop());

  function service(storeOptions?: ZookeeperStoreOptions, servers?: string, moduleOptions = {}) {
    const locks = createLockService({
      store: zookeeperStore(servers ?? server.connectString, storeOptions),
      logger: false,
      storeTimeout: '20s',
      shutdownTimeout: 200,
      defaults: { wait: '30s' },
      ...moduleOptions,
    });
    const held: { release(): Promise<unknown> }[] = [];
    const acquire = locks.acquire.bind(locks);
    // A session stays open while any of its locks is held.
    locks.acquire = (async (...args: Parameters<typeof acquire>) => {
      const lock = await acquire(...args);
      held.push(lock);
      return lock;
    }) as typeof acquire;
    closers.push(async () => {
      await Promise.allSettled(held.map((lock) => lock.release()));
      await locks.close();
    });
    return locks;
  }

  return {
    get server() {
      return server;
    },
    service,

    /** A bare connection: nothing polls, renews or releases unless the test does. */
    connection(
      storeOptions?: ZookeeperStoreOptions,
      { timeout = 20_000, onWake = (_id: number) => {} } = {},
    ) {
      const session = randomBytes(6).toString('hex');
      const ignore = () => {};
      const connection = zookeeperStore(server.connectString, storeOptions).connect({
        ...{ session, host: 'bare', pid: 1, timeout, clock: systemClock },
        listener: {
          wake: onWake,
          granted: ignore,
          lost: ignore,
          reconnected: ignore,
          warn: ignore,
        },
      });
      closers.push(() => connection.close());
      return Object.assign(connection, { session });
    },

    /** Another process, on this source or on the released one. */
    async process(query = '', { released = false } = {}) {
      const child = await LockProcess.start(`${server.url}?${query}`, released);
      closers.push(() => child.kill());
      return child;
    },

    /** A connected service whose connection can be broken. */
    async proxied(storeOptions?: ZookeeperStoreOptions, moduleOptions = {}) {
      const proxy = await startProxy(server.port);
      const locks = service(storeOptions, `127.0.0.1:${proxy.port}`, moduleOptions);
      const closeService = closers.pop()!;
      closers.push(async () => {
        proxy.heal();
        await closeService();
        await proxy.stop();
      });
      await until(() => locks.withLock(unique('warm'), () => true));
      return { proxy, locks };
    },

    /** A plain client, to see what is really stored. */
    async client(digest?: string) {
      const client = zookeeper.createClient(server.connectString);
      if (digest) client.addAuthInfo('digest', Buffer.from(digest));
      client.connect();
      await once(client, 'connected');
      closers.push(() => (client.close(), once(client, 'disconnected')));
      const call = (method: string) => promisify((client as any)[method].bind(client));
      return {
        children: async (path: string): Promise<string[]> =>
          (await call('getChildren')(path)).sort(),
        text: async (path: string): Promise<string> => String(await call('getData')(path)),
        stat: call('exists'),
        acl: call('getACL'),
        create: call('create'),
        remove: call('remove'),
      };
    },

    async metric(name: string): Promise<number> {
      return Number(new RegExp(`${name}\\s+(\\d+)`).exec(await server.command('mntr'))![1]);
    },
  };
}

export const newClaim = (key: string, fields: Partial<Claim> = {}): Claim => ({
  ...{ id: names++, key, mode: 'write', permits: 1, ttl: 60_000 },
  ...{ holdAtLeast: 0, queue: true, tokenSpan: 1 },
  ...fields,
});

export const hasWaiters = (locks: LockService, key: string, count: number) =>
  until(async () => (await locks.inspect(key)).waiters.length === count, { interval: 100 });
