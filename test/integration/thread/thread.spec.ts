import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLockService, memoryStore } from 'nestjs-distributed-lock';
import { postgresStore } from 'nestjs-distributed-lock/postgres';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { Pool } from 'pg';
import { tieToThisProcess } from '../../support/cleanup.js';
import { compiledLib } from '../../support/compiled.js';
import { startCluster } from '../../support/servers/cluster.js';
import { startMysql } from '../../support/servers/mysql.js';
import { startPostgres } from '../../support/servers/postgres.js';
import { startRedis } from '../../support/servers/redis.js';
import { startRedlockNodes } from '../../support/servers/redlock.js';
import { until } from '../../support/until.js';

const STORES = {
  Redis: () => startRedis(),
  Redlock: () => startRedlockNodes(),
  PostgreSQL: () => startPostgres({ settings: { fsync: 'off' } }),
  MariaDB: () => startMysql({ settings: { innodb_flush_log_at_trx_commit: 0 } }),
};

/** Long enough for a busy machine, and far shorter than the stalls. */
const ttl = 1500;
const stages: Record<string, any> = {};

const MORE_SERVERS = {
  Cluster: () => startCluster({ replicas: 0 }),
  'Redis with a password': () => startRedis({ password: 'secret' }),
};

beforeAll(async () => {
  for (const [name, start] of Object.entries({ ...STORES, ...MORE_SERVERS })) {
    const server = await start();
    const store = await storeFromUrl(server.url);
    stages[name] = {
      server,
      rival: createLockService({ store, logger: false, storeTimeout: '10s' }),
    };
  }
}, 180_000);

afterAll(async () => {
  for (const { server, rival } of Object.values(stages)) await rival.close().then(server.stop);
});

async function startHolder(name, key, steps, options = {}, from = 'url') {
  const setup = { lib: await compiledLib(), url: stages[name].server.url, from, key, steps };
  const child = spawn(process.execPath, [join(__dirname, 'holder.mjs')], {
    env: { ...process.env, HOLDER: JSON.stringify({ ...setup, options: { ttl, ...options } }) },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  tieToThisProcess(child);
  const said = [];
  createInterface(child.stdout).on('line', (line) => said.push(JSON.parse(line)));
  const ended = once(child, 'close');
  await until(() => said.length > 0, { timeout: 50_000 });
  expect(said.shift()).toBe('entered');
  return { child, said, ended };
}

/** Tries for the key until the holder has said `count` things, and tells whether it ever got it. */
async function intrudes(name, key, { said }, count) {
  while (said.length < count) {
    const lock = await stages[name].rival.tryAcquire(key);
    // The holder speaks before it releases, but its line may still be in the pipe.
    if (lock) return sleep(200).then(() => lock.release().then(() => said.length < count));
    await sleep(100);
  }
  return false;
}

describe.each(Object.keys(STORES))("renew: 'thread' on %s", (name) => {
  it.concurrent('keeps the lock through a stall of 10 s, and lets the process end', async () => {
    const holder = await startHolder(name, 'stall', [['block', 10_000], ['reenter']]);
    expect(await intrudes(name, 'stall', holder, 2)).toBe(false);
    expect([await holder.ended, holder.said]).toEqual([
      [0, null],
      [true, true, 'resolved'],
    ]);
  });

  it.concurrent('reports no loss when a stall holds up the release', async () => {
    const holder = await startHolder(name, 'finished', [['blockAfterWork', 2 * ttl]]);
    await holder.ended;
    expect(holder.said).toEqual([true, 'resolved']);
    expect((await stages[name].rival.inspect('finished')).holders).toEqual([]);
  });

  it.concurrent('frees the key within the ttl when the stalled holder is killed', async () => {
    const { rival } = stages[name];
    const holder = await startHolder(name, 'killed', [['block', 50_000]]);
    await sleep(2 * ttl);
    holder.child.kill('SIGKILL');
    await holder.ended;
    const { holders } = await rival.inspect('killed');
    expect(holders.map(({ timeLeft }) => timeLeft <= ttl)).toEqual([true]);
    await rival.withLock('killed', () => undefined, { wait: '20s' });
  });
});

describe("renew: 'thread'", () => {
  it.concurrent.each([
    ['Redis', 'client'],
    ['Cluster', 'cluster'],
    ['Redlock', 'clients'],
    ['PostgreSQL', 'pg pool'],
    ['MariaDB', 'mysql2 pool'],
  ])('works on %s with a store made from its %s', async (name, from) => {
    const holder = await startHolder(name, from, [['block', 2 * ttl]], {}, from);
    expect(await intrudes(name, from, holder, 1)).toBe(false);
    expect([await holder.ended, holder.said]).toEqual([
      [0, null],
      [true, 'resolved'],
    ]);
  });

  it.concurrent('logs in again with the last credentials in the middle of a stall', async () => {
    const name = 'Redis with a password';
    const holder = await startHolder(name, 'k', [['block', 6000]], { ttl: 3000 }, 'credentials');
    await stages[name].server.call('CLIENT', 'KILL', 'TYPE', 'normal');
    expect([await holder.ended, holder.said]).toEqual([
      [0, null],
      [true, 'resolved'],
    ]);
  });

  it.concurrent('shows a forced release in the middle of a stall', async () => {
    const holder = await startHolder('Redis', 'forced', [['blockUntilLost', 40_000]]);
    await sleep(2 * ttl);
    expect(holder.said).toEqual([]);
    await stages.Redis.rival.forceRelease('forced');
    await holder.ended;
    expect(holder.said).toEqual([false, 'LOCK_LOST']);
  });

  it.concurrent('gives up at maxHold', async () => {
    const holder = await startHolder('Redis', 'limit', [['block', 50_000]], { maxHold: 2500 });
    const start = performance.now();
    await stages.Redis.rival.withLock('limit', () => undefined, { wait: '20s' });
    expect(performance.now() - start).toBeGreaterThan(ttl);
    holder.child.kill('SIGKILL');
  });

  it.concurrent('follows extend, and covers every key of a call', async () => {
    const steps = [
      ['block', 2000],
      ['extend', '1h'],
      ['extend', ttl],
      ['block', 3 * ttl],
    ];
    const holder = await startHolder('Redis', ['a', 'b'], steps);
    expect(await intrudes('Redis', 'b', holder, 4)).toBe(false);
    await holder.ended;
    expect(holder.said).toEqual([true, true, true, true, 'resolved']);
  });

  it.each([
    // These tests load the source, so as in a bundle the worker's file is not there.
    ['its file is missing', (url) => redisStore(url), 'external'],
    [
      'a client has a function',
      () =>
        redisStore({
          tls: { checkServerIdentity() {} },
          host: '127.0.0.1',
          port: stages.Redis.server.port,
        } as object),
      'URL',
    ],
    [
      'a pool has a hook',
      () =>
        postgresStore(
          new Pool({ connectionString: stages.PostgreSQL.server.url }).on('connect', () => {}),
        ),
      'connect hook',
    ],
  ])('is refused with the remedy when %s', async (_, create, remedy) => {
    const locks = createLockService({ store: create(stages.Redis.server.url), logger: false });
    const work = jest.fn();
    const refusal = { code: 'LOCK_USAGE', message: expect.stringContaining(remedy) };
    for (let again = 0; again < 2; again++) {
      await expect(locks.withLock('k', work, { renew: 'thread' })).rejects.toMatchObject(refusal);
    }
    await locks.close();
    expect(work).not.toHaveBeenCalled();
  });

  it('does not wait for the thread while the breaker is open', async () => {
    const server = await startRedis();
    await server.stop();
    const options = { logger: false, breaker: { threshold: 1 }, storeTimeout: 100 } as const;
    const locks = createLockService({ store: redisStore(server.url), ...options });
    await expect(locks.acquire('k')).rejects.toMatchObject({ code: 'LOCK_STORE' });
    await expect(locks.acquire('k', { renew: 'thread' })).rejects.toThrow('breaker is open');
    await locks.close();
  });

  it('needs no thread on the memory store', async () => {
    const locks = createLockService({ store: memoryStore() });
    const stall = (lock) => (
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100),
      lock.held
    );
    expect(await locks.withLock('k', stall, { renew: 'thread', ttl: 20 })).toBe(true);
    await locks.close();
  });
});
