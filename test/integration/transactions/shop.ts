// A program that prints how many items each transaction package sells, from a stock of 3 to 8 buyers,
// and what an event's handler leaves of it.
import { setTimeout as sleep } from 'node:timers/promises';
import { ClsPluginTransactional, Transactional, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Global, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { ClsModule } from 'nestjs-cls';
import { DistributedLock, LockModule, memoryStore } from 'nestjs-distributed-lock';
import pg from 'pg';
import { DataSource } from 'typeorm';
import * as typeormTransactional from 'typeorm-transactional';

const { DATABASE_URL: url, HIDE_DATA_SOURCE, STORAGE_DRIVER } = process.env;
const [forCls, forTypeorm] = [0, 1].map(
  () => new DataSource({ type: 'postgres', url, driver: pg }),
);

@Injectable()
class Shop {
  @Transactional()
  async cls() {
    return sleep(20, await this.reserve(TransactionHost.getInstance<any>().tx));
  }

  @typeormTransactional.Transactional()
  async typeorm() {
    return sleep(20, await this.reserve(forTypeorm));
  }

  @DistributedLock({ key: 'stock', wait: '30s' })
  async reserve(db) {
    const [{ quantity }] = await db.query('SELECT quantity FROM stock');
    if (quantity > 0) await db.query('UPDATE stock SET quantity = $1', [quantity - 1]);
    return quantity > 0;
  }
}

@Global()
@Module({
  imports: [
    EventEmitterModule.forRoot(),
    LockModule.forRoot({ store: memoryStore() }),
    ClsModule.forRoot({
      plugins: [
        new ClsPluginTransactional({
          adapter: new TransactionalAdapterTypeOrm({ dataSourceToken: 'cls' }),
        }),
      ],
    }),
  ],
  providers: [
    Shop,
    { provide: 'cls', useFactory: () => forCls.initialize() },
    ...(HIDE_DATA_SOURCE ? [] : [{ provide: 'typeorm', useValue: forTypeorm }]),
  ],
  exports: ['cls'],
})
class ShopModule {
  /** As late as an app can add it. */
  async onModuleInit() {
    typeormTransactional.addTransactionalDataSource(await forTypeorm.initialize());
  }
}

/** Gives the stock that others see while the sender's transaction is open, and after its rollback. */
async function sellInHandler(app) {
  const [events, left] = [app.get(EventEmitter2), []];
  const look = async () =>
    left.push((await forCls.query('SELECT quantity FROM stock'))[0].quantity);
  await forCls.query('UPDATE stock SET quantity = 3');
  const sender = typeormTransactional.runInTransaction(async () => {
    await new Promise((resolve) => {
      events.once('ordered', () => resolve(app.get(Shop).typeorm()));
      events.emit('ordered');
    });
    await look();
    await forTypeorm.query('UPDATE stock SET quantity = 0');
    throw new Error('Declined');
  });
  await sender.catch(look);
  return left;
}

async function main() {
  const storageDriver = typeormTransactional.StorageDriver[STORAGE_DRIVER];
  typeormTransactional.initializeTransactionalContext({ storageDriver });
  const app = await NestFactory.createApplicationContext(ShopModule, { logger: ['error'] });
  const sold = {};
  for (const checkout of ['cls', 'typeorm']) {
    await forCls.query('UPDATE stock SET quantity = 3');
    const outcomes = await Promise.all(Array.from({ length: 8 }, () => app.get(Shop)[checkout]()));
    sold[checkout] = outcomes.filter(Boolean).length;
  }
  console.log(JSON.stringify({ ...sold, leftByHandler: await sellInHandler(app) }));
  await Promise.all([app.close(), forCls.destroy(), forTypeorm.destroy()]);
}

void main();
