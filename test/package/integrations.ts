// Compiled and run like the app, with the packages of Nest that the locks recognise by their shape.
import 'reflect-metadata';
import { deepStrictEqual, rejects } from 'node:assert';
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import type { MicroserviceOptions } from '@nestjs/microservices';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { DistributedLock, LockModule, LockService, memoryStore } from 'nestjs-distributed-lock';
import { OncePerTick, WhileLeader, type LockHandle } from 'nestjs-distributed-lock';
import { firstValueFrom } from 'rxjs';

const seen = new Set<string>();

@Controller()
class Shop {
  @MessagePattern('buy')
  @DistributedLock({ key: 'stock', wait: 0 })
  async buy() {}

  @OnEvent('sold')
  @DistributedLock({ key: 'stock', wait: 0, onBusy: () => void seen.add('handler kept out') })
  async restock() {}

  @Cron('* * * * * *')
  @OncePerTick()
  report() {
    seen.add('tick');
  }

  @WhileLeader()
  lead(lock: LockHandle) {
    seen.add(`leads ${lock.key}`);
  }
}

@Module({
  imports: [
    ScheduleModule.forRoot(),
    EventEmitterModule.forRoot(),
    LockModule.forRoot({ store: memoryStore() }),
  ],
  controllers: [Shop],
})
class AppModule {}

async function freePort(host: string): Promise<number> {
  const server = createServer().listen(0, host);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

async function main() {
  const host = '127.0.0.1';
  const tcp = { transport: Transport.TCP, options: { host, port: await freePort(host) } } as const;
  const options = { ...tcp, logger: false } as const;
  const app = await NestFactory.createMicroservice<MicroserviceOptions>(AppModule, options);
  await app.listen();
  const [locks, client] = [app.get(LockService), ClientProxyFactory.create(tcp)];

  await locks.withLock('stock', async () => {
    app.get(EventEmitter2).emit('sold');
    await rejects(firstValueFrom(client.send('buy', {})), { code: 'LOCK_BUSY' });
    for (let tries = 0; seen.size < 3 && tries < 1000; tries++) await sleep(20);
  });
  for await (const { key } of locks.list('Shop.report:tick:')) seen.add(key.replace(/\d+/, 'N'));
  deepStrictEqual([...seen].sort(), [
    'Shop.report:tick:N',
    'handler kept out',
    'leads Shop.lead',
    'tick',
  ]);
  await client.close();
  await app.close();
  console.log('done');
}

void main();
