// A user's app. The package check compiles it as an ES module and as CommonJS, and runs it.
import 'reflect-metadata';
import { deepStrictEqual, ok, rejects, strictEqual } from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module, type OnModuleInit } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import {
  currentLock,
  DistributedLock,
  LockBusyError,
  LockModule,
  LockService,
} from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { register } from 'prom-client';

const url = process.env.REDIS_URL as string;
const prefix = `app${process.pid}:`;

@Injectable()
class Shop implements OnModuleInit {
  stock = 0;
  keyAtStart?: string;

  constructor(readonly locks: LockService) {}

  async onModuleInit() {
    await this.restock('apples', 5);
  }

  @DistributedLock({ key: 'stock:{product}' })
  async restock(product: string, count: number) {
    this.keyAtStart = currentLock().key;
    this.stock += count;
  }

  @DistributedLock({ key: 'stock:{product}', wait: '30s' })
  async buy(product: string) {
    const stock = await this.count(product);
    if (stock === 0) return false;
    await sleep(2);
    this.stock = stock - 1;
    return true;
  }

  @DistributedLock({ key: 'stock:{product}' })
  async count(product: string) {
    return this.stock;
  }
}

class Reports {
  @DistributedLock({ key: 'report:{name}', wait: 0 })
  async build(name: string) {
    return currentLock().token;
  }
}

@Module({
  imports: [LockModule.forRoot({ store: redisStore(url, { prefix }), storeTimeout: '20s' })],
  providers: [Shop, { provide: Reports, useFactory: () => new Reports() }],
})
class AppModule {}

/** Never called. These fail to compile if the package's types do not resolve. */
export async function types(locks: LockService) {
  const result: number = await locks.withLock('key', () => 1);
  // @ts-expect-error A mode is 'read' or 'write'.
  await locks.acquire('key', { mode: 'append' });
  // @ts-expect-error A prefix is text.
  redisStore(url, { prefix: result });
}

async function main() {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const [shop, reports] = [app.get(Shop), app.get(Reports)];
  strictEqual(shop.keyAtStart, 'stock:apples');

  const sales = await Promise.all(Array.from({ length: 8 }, () => shop.buy('apples')));
  deepStrictEqual([sales.filter(Boolean).length, shop.stock], [5, 0]);

  // A second app, on a client of the user's own, can only meet this one in Redis.
  const client = new Redis(url);
  const other = await NestFactory.createApplicationContext(
    LockModule.forRoot({ store: redisStore(client, { prefix }), storeTimeout: '20s' }),
    { logger: ['error'] },
  );
  const lock = await other.get(LockService).acquire('report:sales');
  await rejects(reports.build('sales'), LockBusyError);
  await lock.release();
  ok((await reports.build('sales')) > lock.token);

  ok((await register.metrics()).includes('lock_acquired_total{lock_key="stock:{product}"}'));
  await Promise.all([app.close(), other.close()]);
  await client.quit();
  console.log('done');
}

void main();
