import { Controller, Inject, Injectable, Scope } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CommandHandler, CqrsModule, EventBus, EventsHandler, Saga } from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { ClientProxyFactory, EventPattern, Transport } from '@nestjs/microservices';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Queue } from 'bullmq';
import { DistributedLock, LockService } from 'nestjs-distributed-lock';
import { lastValueFrom, map } from 'rxjs';
import { Child } from '../../support/child.js';
import { HOST } from '../../support/ports.js';
import { startRedis } from '../../support/servers/redis.js';
import { sleep, until } from '../../support/until.js';
import { closeAfterTest, QUIET, rootModule, startContext } from './apps.js';

let redis, connection;

beforeAll(async () => {
  redis = await startRedis();
  connection = { host: HOST, port: redis.port };
});

afterAll(() => redis.stop());

it.each(['LockModule last', 'LockModule first', 'an early drain'])(
  'fails no job of a backlog on SIGTERM, with %s',
  async (order) => {
    const queue = closeAfterTest(new Queue(order, { connection }));
    await queue.addBulk(Array.from({ length: 200 }, () => ({ name: 'payout', data: {} })));
    let recorded = 0;
    const worker = new Child(() => recorded++);
    closeAfterTest({ close: () => worker.stop() });
    const settings = { url: redis.url, connection, queue: order, order };
    await worker.start('test/integration/nest/programs/worker.ts', settings);

    await until(() => recorded > 0);
    process.kill(worker.pid, 'SIGTERM');
    await until(() => worker.exit);
    const { completed, failed, active, waiting } = await queue.getJobCounts();
    expect({ failed, active, stderr: worker.stderr }).toEqual({ failed: 0, active: 0, stderr: '' });
    expect(waiting).toBeGreaterThan(0);
    await until(() => recorded === completed);
  },
);

describe.each(['standalone', 'hybrid'])('a %s microservice', (kind) => {
  @Controller()
  class Consumer {
    handled = 0;

    @EventPattern('placed')
    @DistributedLock({ key: 'ledger', wait: '30s' })
    async placed() {
      await sleep(20);
      this.handled++;
    }
  }

  async function consume() {
    const transport = { transport: Transport.REDIS, options: connection };
    const { Root, lines } = rootModule({ controllers: [Consumer] });
    let app;
    if (kind === 'standalone') {
      app = await NestFactory.createMicroservice(Root, { ...transport, ...QUIET });
      await app.listen();
    } else {
      app = await NestFactory.create(Root, QUIET);
      app.connectMicroservice(transport);
      await (await app.startAllMicroservices()).init();
    }
    const [locks, consumer] = [app.get(LockService), app.get(Consumer)];
    const client = closeAfterTest(ClientProxyFactory.create(transport));
    const send = () => lastValueFrom(client.emit('placed', {}));

    await locks.withLock('ledger', async () => {
      for (let sent = 0; sent < 6; sent++) await send();
      await until(async () => (await locks.inspect('ledger')).waiters.length === 6);
    });
    return { app, locks, consumer, lines, send };
  }

  it('finishes the events that wait for a lock', async () => {
    const { app, consumer, lines } = await consume();
    await app.close();
    expect([consumer.handled, lines]).toEqual([6, []]);
  });

  it('takes no more events after an early drain', async () => {
    const { app, locks, consumer, lines, send } = await consume();
    await locks.drain();
    await send();
    expect(await redis.call('PUBSUB', 'NUMSUB', 'placed')).toEqual(['placed', 0]);
    await app.close();
    expect([consumer.handled, lines]).toEqual([6, []]);
  });
});

describe('work that waits for a lock', () => {
  /** Its hook runs before that of any global module. */
  @Injectable()
  class Database {
    isOpen = true;
    writes = 0;

    onApplicationShutdown() {
      this.isOpen = false;
    }

    @DistributedLock({ key: 'ledger', wait: '30s' })
    async write() {
      await sleep(20);
      if (this.isOpen) this.writes++;
    }
  }

  class Placed {}
  class Pay {}

  class Writer {
    @Inject(Database) database: Database;
    handle() {
      return this.database.write();
    }
  }

  @Injectable()
  class Listener extends Writer {
    @OnEvent('placed')
    placed() {
      return this.handle();
    }
  }

  @EventsHandler(Placed)
  class Handler extends Writer {}

  @EventsHandler(Placed, { scope: Scope.REQUEST })
  class ScopedHandler extends Writer {}

  @CommandHandler(Pay)
  class PayHandler extends Writer {
    @Saga() saga = (events) => events.pipe(map(() => new Pay()));
    execute() {
      return this.handle();
    }
  }

  @Injectable()
  class Job extends Writer {
    @Cron('0 0 1 1 *', { name: 'job' })
    run() {
      return this.handle();
    }
  }

  const publish = (app) => app.get(EventBus).publish(new Placed());

  it.each([
    ['an @OnEvent handler', Listener, (app) => app.get(EventEmitter2).emit('placed')],
    ['a CQRS handler', Handler, publish],
    ['a request-scoped CQRS handler', ScopedHandler, publish],
    ["a saga's command", PayHandler, publish],
    ['a cron job', Job, (app) => app.get(SchedulerRegistry).getCronJob('job').fireOnTick()],
  ])('ends before any provider closes, in %s', async (_, provider, start) => {
    const imports = [EventEmitterModule.forRoot(), CqrsModule.forRoot(), ScheduleModule.forRoot()];
    const { app, locks } = await startContext({ imports, providers: [Database, provider] });
    await locks.withLock('ledger', async () => {
      for (let started = 0; started < 3; started++) start(app);
      await until(async () => (await locks.inspect('ledger')).waiters.length === 3);
    });
    await app.close();
    expect(app.get(Database).writes).toBe(3);
  });
});

describe('an event handler that never ends', () => {
  @Injectable()
  class Listener {
    @Inject(LockService) locks: LockService;
    failure: Error;

    @OnEvent('idle')
    idle() {
      return new Promise(() => {});
    }

    @OnEvent('waits')
    async waits() {
      this.failure = await this.locks.acquire('key', { wait: Infinity }).catch((error) => error);
    }
  }
  const metadata = { imports: [EventEmitterModule.forRoot()], providers: [Listener] };

  it('does not hold up the shutdown while no lock is in use', async () => {
    const { app } = await startContext(metadata, { shutdownTimeout: Infinity });
    expect(app.get(EventEmitter2).emit('idle')).toBe(true);
    await app.close();
  });

  it('is refused its lock after shutdownTimeout', async () => {
    const { app, locks } = await startContext(metadata, { shutdownTimeout: 50 });
    await locks.acquire('key');
    app.get(EventEmitter2).emit('waits');
    await app.close();
    expect(app.get(Listener).failure.message).toContain('the app is closing');
  });
});
