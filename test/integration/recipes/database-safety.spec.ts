import { ConflictException } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { LockLostError, LockModule, LockService } from 'nestjs-distributed-lock';
import { postgresStore } from 'nestjs-distributed-lock/postgres';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { Pool } from 'pg';
import { startPostgres } from '../../support/servers/postgres.js';
import { startRedis } from '../../support/servers/redis.js';
import { deferred } from '../../support/until.js';
import { codeBlocks, examplesOf } from './examples.js';

const PAGE = 'database-safety.md';
const { Accounts, Stock, Payments, newStore } = examplesOf(PAGE);
const statement = (start: string) =>
  codeBlocks(PAGE, 'sql').filter((sql) => sql.trim().startsWith(start));

let postgres, redis, db, app;
const apps = [];

async function startApp(store) {
  const module = await Test.createTestingModule({
    imports: [LockModule.forRoot({ store, metrics: false, logger: false })],
    providers: [Accounts, Stock, Payments, { provide: Pool, useValue: db }],
  }).compile();
  apps.push(await module.init());
  return module;
}

/** Starts a call, and resolves once it is stuck in the callback that it was given. */
async function paused(start) {
  const [reached, resumed] = [deferred(), deferred<unknown>()];
  const outcome = start(() => (reached.resolve(), resumed.promise)).catch((error) => error);
  await Promise.race([reached.promise, outcome.then((early) => Promise.reject(early))]);
  return (value?) => (resumed.resolve(value), outcome);
}

const expire = (key) => app.get(LockService).forceRelease(key);
const value = async (sql) => Object.values((await db.query(sql)).rows[0])[0];
const balance = () => value('SELECT balance FROM accounts');
const deposit = (into, amount) => into.get(Accounts).adjust('a', async (old) => old + amount);

beforeAll(async () => {
  [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
  db = new Pool({ connectionString: postgres.url });
  for (const table of statement('CREATE')) await db.query(table);
  app = await startApp(redisStore(redis.url));
});

beforeEach(() =>
  db.query(`TRUNCATE accounts, stock, payments;
    INSERT INTO accounts VALUES ('a', 100); INSERT INTO stock VALUES ('s', 1)`),
);

afterAll(async () => {
  await Promise.all(apps.map((each) => each.close()));
  await db.end();
  await Promise.all([postgres.stop(), redis.stop()]);
});

describe('a fenced write', () => {
  it('loses no update among concurrent and nested calls', async () => {
    await Promise.all(Array.from({ length: 10 }, () => deposit(app, 1)));
    await app.get(LockService).withLock('account:a', async () => {
      await deposit(app, 1);
      await deposit(app, 1);
    });
    expect(await balance()).toBe(112);
  });

  it("refuses a paused holder's write after its successor has written", async () => {
    const resume = await paused((pause) => app.get(Accounts).adjust('a', pause));
    await expire('account:a');
    await deposit(app, 5);
    expect(await resume(0)).toBeInstanceOf(ConflictException);
    expect(await balance()).toBe(105);
  });

  it("refuses a paused holder's write after its successor has only read", async () => {
    const resumeOld = await paused((pause) => app.get(Accounts).adjust('a', pause));
    await expire('account:a');
    const resumeNew = await paused((pause) => app.get(Accounts).adjust('a', pause));
    expect(await resumeOld(0)).toBeInstanceOf(ConflictException);
    expect(await balance()).toBe(100);
    expect(await resumeNew(105)).toBeUndefined();
    expect(await balance()).toBe(105);
  });
});

it('sells the last item once to two holders with a conditional update', async () => {
  const resume = await paused((pause) => app.get(Stock).take('s', 1, pause));
  await expire('stock:s');
  await app.get(Stock).take('s', 1, async () => {});
  expect(await resume()).toBeInstanceOf(ConflictException);
  expect(await value('SELECT quantity FROM stock')).toBe(0);
});

it('records one payment for two holders with a unique constraint', async () => {
  const charge = jest.fn(async () => 'second');
  const resume = await paused((pause) => app.get(Payments).pay('7', pause));
  await expire('payment:7');
  expect(await app.get(Payments).pay('7', charge)).toBe(true);

  const error = await resume('first');
  expect(error).toBeInstanceOf(LockLostError);
  expect(error.result).toBe(false);
  expect(await app.get(Payments).pay('7', charge)).toBe(false);
  expect(charge.mock.calls).toEqual([['order-7']]);
  expect((await db.query('SELECT receipt FROM payments')).rows).toEqual([{ receipt: 'second' }]);
});

it('keeps writing after a move from a store with higher tokens, given tokenOffset', async () => {
  await deposit(await startApp(redisStore(redis.url, { tokenOffset: 1e15 })), 1);
  const withoutOffset = await startApp(postgresStore(postgres.url));
  await expect(deposit(withoutOffset, 1)).rejects.toBeInstanceOf(ConflictException);

  const highestFence = Number(await value(statement('SELECT')[0]));
  await deposit(await startApp(newStore(postgres.url, highestFence)), 1);
  expect(await balance()).toBe(102);
  expect(Number(await value('SELECT fence FROM accounts'))).toBeGreaterThan(highestFence);
});
