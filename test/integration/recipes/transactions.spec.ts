import { ClsPluginTransactional } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { ConflictException } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { TypeOrmModule } from '@nestjs/typeorm';
import { ClsModule } from 'nestjs-cls';
import { LockModule, LockService, memoryStore } from 'nestjs-distributed-lock';
import { DataSource } from 'typeorm';
import { startPostgres } from '../../support/servers/postgres.js';
import { deferred, sleep } from '../../support/until.js';
import { examplesOf } from './examples.js';

const { Checkout, Shop, Stock } = examplesOf('transactions.md');

let postgres, app;
beforeAll(async () => {
  postgres = await startPostgres();
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  app = await Test.createTestingModule({
    imports: [
      LockModule.forRoot({ store: memoryStore(), logger: false, defaults: { wait: '30s' } }),
      TypeOrmModule.forRoot({
        type: 'postgres',
        url: postgres.url,
        entities: [Stock],
        synchronize: true,
      }),
      ClsModule.forRoot({ plugins: [new ClsPluginTransactional({ adapter })] }),
    ],
    providers: [Checkout, Shop],
  }).compile();
  await app.init();
});
beforeEach(() => postgres.query("TRUNCATE stock; INSERT INTO stock VALUES ('s', 3)"));
afterAll(() => app.close().then(() => postgres.stop()));

const stock = async () => (await postgres.query('SELECT quantity FROM stock'))[0].quantity;

it.each([Checkout, Shop])('%p sells a stock of 3 to 3 of 8 buyers', async (Seller) => {
  const buy = () => app.get(Seller).buy('s', () => sleep(20));
  const outcomes = await Promise.allSettled(Array.from({ length: 8 }, buy));
  const refusals = outcomes.flatMap((one) => (one.status === 'rejected' ? one.reason.message : []));
  expect([refusals, await stock()]).toEqual([Array(5).fill('Out of stock'), 0]);
});

it('refuses a holder that was paused while its successor bought', async () => {
  const [paused, resumed] = [deferred(), deferred()];
  const { manager } = app.get(DataSource);
  const slowManager = Object.create(manager);
  slowManager.findOneByOrFail = async (...args) => {
    const row = await manager.findOneByOrFail(...args);
    paused.resolve();
    return resumed.promise.then(() => row);
  };
  const stale = app.get(Shop).reserve(slowManager, 's');
  await paused.promise;
  await app.get(LockService).forceRelease('stock:s');
  for (let i = 0; i < 3; i++) await app.get(Shop).buy('s', async () => {});

  resumed.resolve();
  await expect(stale).rejects.toBeInstanceOf(ConflictException);
  expect(await stock()).toBe(0);
});
