import { randomBytes } from 'node:crypto';
import { createLockService } from 'nestjs-distributed-lock';
import type { Claim, Grant, StoreConnection, StoreContext } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { systemClock } from '../../../lib/core/clock.js';
import { startProxy, type ProxyTarget } from '../../support/proxy.js';
import { startRedis, type RedisServerOptions } from '../../support/servers/redis.js';
import { until } from '../../support/until.js';

type StoreArguments = Parameters<typeof redisStore>;

export const STORE_ERROR = { code: 'LOCK_STORE' };
export const BUSY = { code: 'LOCK_BUSY' };

const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

export function afterTest<T>(thing: T, cleanup: (thing: T) => unknown): T {
  cleanups.push(() => cleanup(thing));
  return thing;
}

export async function redis(options?: RedisServerOptions) {
  const server = afterTest(await startRedis(options), (started) => started.stop());
  return { ...server, eagerUrl: `${server.url}?restartGrace=0` };
}

export async function proxyTo(target: ProxyTarget) {
  const proxy = afterTest(await startProxy(target), (started) => started.stop());
  return Object.assign(proxy, { url: `redis://127.0.0.1:${proxy.port}` });
}

/** Stands in for a process. The long timeout keeps a busy machine from failing its requests. */
export function app(target: StoreArguments[0], options?: StoreArguments[1], storeTimeout = 6000) {
  const store = redisStore(target, options);
  const settings = {
    store,
    storeTimeout,
    logger: false,
    breaker: false,
    shutdownTimeout: 0,
  } as const;
  return afterTest(createLockService(settings), (locks) => locks.close());
}

export const queued = (locks: ReturnType<typeof app>, key: string, count: number) =>
  until(async () => (await locks.inspect(key)).waiters.length === count);

/** A connection with no engine: nothing renews, polls or releases unless the test does. */
export function bare(
  url: string,
  timeout = 6000,
  { restartGrace = 0, ...context }: Partial<StoreContext> & { restartGrace?: number } = {},
) {
  const session = context.session ?? randomBytes(6).toString('hex');
  const heard: [news: string, id: number][] = [];
  const hear = (news: string) => (id: number) => void heard.push([news, id]);
  /** When each lease that was handed over ends, on this process's clock. */
  const leaseEnds: number[] = [];
  const grants: Grant[] = [];
  const reconnected = jest.fn();
  const granted = (id: number, grant: Grant, since: number) => {
    grants.push(grant);
    leaseEnds.push(since + grant.ttl);
    hear('granted')(id);
  };
  const listener = { granted, wake: hear('wake'), lost: hear('lost') };
  const connection = redisStore(url, { restartGrace }).connect({
    session,
    host: 'a host',
    pid: 7,
    timeout,
    clock: systemClock,
    listener: { ...listener, reconnected, warn() {} },
    ...context,
  }) as Required<StoreConnection>;
  let id = 0;
  const plain = { mode: 'write', permits: 1, ttl: 60_000, holdAtLeast: 0, tokenSpan: 1 } as const;
  const claim = (key: string, fields?: Partial<Claim>): Claim => ({
    ...{ ...plain, id: ++id, key, queue: true },
    ...fields,
  });
  afterTest(connection, () => connection.close());
  /** Asks until the grace period is over, and expects a grant. */
  const hold = async (held: Claim) => {
    const answer = await until(async () => {
      const next = await connection.acquire(held);
      return next.status !== 'later' && next;
    });
    expect(answer.status).toBe('granted');
    return (answer as Grant).token!;
  };
  const observed = { heard, grants, leaseEnds, reconnected };
  return Object.assign(connection, { ...observed, session, claim, hold });
}

export const range = (length: number) => Array.from({ length }, (_, index) => index);

export const HASH = 'lock:~locks';

interface Callable {
  call<Reply>(command: string, ...args: string[]): Promise<Reply>;
}

/** The fields of the hash that belong to locks and their claims. */
export async function lockFields(server: Callable, hash = HASH) {
  const fields = await server.call<string[]>('HKEYS', hash);
  return fields
    .filter((field) => !/^~(state|fence|format|restored|void|epoch:\w+)$/.test(field))
    .sort();
}

/** How often each command has run, in scripts too. */
export async function commandCounts(server: { call(...args: string[]): Promise<string> }) {
  const stats = [...(await server.call('INFO', 'commandstats')).matchAll(/_(\S+):calls=(\d+)/g)];
  return Object.fromEntries(stats.map(([, name, calls]) => [name, Number(calls)]));
}
