// One replica of an app with scheduled jobs and a leader, on a clock that may be wrong.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { LockModule, OncePerTick, WhileLeader } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { joinParent } from '../../../support/join-parent.js';

const { settings, report, obey } = joinParent<any, never, object>();
const { url, skew, period, ttl } = settings;

const realNow = Date.now;
globalThis.Date = new Proxy(Date, {
  construct: (Real, args) => Reflect.construct(Real, args.length > 0 ? args : [realNow() + skew]),
  get: (Real, name) => (name === 'now' ? () => realNow() + skew : Reflect.get(Real, name)),
});

@Injectable()
class Jobs {
  @Inject(SchedulerRegistry) registry!: SchedulerRegistry;

  @Cron('*/2 * * * * *')
  @OncePerTick({ ttl })
  cron() {
    const fired = this.registry.getCronJob('Jobs.cron').lastDate()!.getTime();
    report({ type: 'cron', tick: Math.floor(fired / 2000) });
  }

  @OncePerTick({ ttl })
  @Interval(period)
  interval() {
    report({ type: 'interval', at: realNow() });
  }

  @OncePerTick({ ttl })
  @Interval(period / 4)
  async slow() {
    const from = realNow();
    await sleep(period);
    report({ type: 'slow', from, to: realNow() });
  }

  @WhileLeader({ ttl })
  lead({ signal }: { signal: AbortSignal }) {
    report({ type: 'leads', at: realNow() });
    signal.addEventListener('abort', () => report({ type: 'resigns', at: realNow() }));
  }
}

@Module({
  imports: [ScheduleModule.forRoot(), LockModule.forRoot({ store: redisStore(url) })],
  providers: [Jobs],
})
class App {}

const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
app.enableShutdownHooks();
obey(() => {});
