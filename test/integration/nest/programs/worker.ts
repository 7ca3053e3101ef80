// A queue worker whose jobs each take a lock, and send an event whose handler takes it again.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { BullModule, Processor, WorkerHost } from '@nestjs/bullmq';
import { Inject, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { DistributedLock, LockModule, LockService } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { joinParent } from '../../../support/join-parent.js';

const { settings, report, obey } = joinParent<any, never, object>();
const { url, connection, queue, order } = settings;

@Processor(queue, { concurrency: 5 })
class Payouts extends WorkerHost {
  @Inject(EventEmitter2) events!: EventEmitter2;

  @DistributedLock({ key: 'ledger', wait: '30s' })
  async process() {
    await sleep(50);
    this.events.emit('paid');
  }

  @OnEvent('paid')
  @DistributedLock({ key: 'ledger', wait: '30s' })
  async record() {
    report({ type: 'recorded' });
  }
}

@Injectable()
class Pool {
  @Inject(LockService) locks!: LockService;

  onModuleDestroy() {
    if (order === 'an early drain') return this.locks.drain();
  }
}

@Module({
  imports: [BullModule.forRoot({ connection }), BullModule.registerQueue({ name: queue })],
  providers: [Payouts, Pool],
})
class QueueModule {}

const modules = [QueueModule, LockModule.forRoot({ store: redisStore(url) })];
if (order === 'LockModule first') modules.reverse();

@Module({ imports: [EventEmitterModule.forRoot(), ...modules] })
class App {}

const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
app.enableShutdownHooks();
obey(() => {});
