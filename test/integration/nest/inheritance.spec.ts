import { AsyncResource } from 'node:async_hooks';
import { EventEmitter, once } from 'node:events';
import { Readable } from 'node:stream';
import { BullModule, BullRegistrar, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { Controller, Get, Inject, Injectable, Scope } from '@nestjs/common';
import { CommandBus, CommandHandler, CqrsModule, EventBus, EventsHandler } from '@nestjs/cqrs';
import { ofType, QueryBus, QueryHandler, Saga } from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Client, ClientProxyFactory, ClientsModule, MessagePattern } from '@nestjs/microservices';
import { Server, Transport } from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { currentLock, DistributedLock, LockService } from 'nestjs-distributed-lock';
import pLimit from 'p-limit';
import PQueue from 'p-queue';
import { Pool } from 'pg';
import { concatMap, defer, delay, firstValueFrom, from, lastValueFrom, map, mergeMap } from 'rxjs';
import { of, retry, timer } from 'rxjs';
import { freePort, HOST } from '../../support/ports.js';
import { startPostgres } from '../../support/servers/postgres.js';
import { startRedis } from '../../support/servers/redis.js';
import { deferred, sleep, until } from '../../support/until.js';
import { closeAfterTest, createApp, startContext } from './apps.js';

/** Whether the calling context would enter a held key. */
const entersKey = (locks) =>
  locks.withLock('key', () => true, { wait: 0, onBusy: () => false }) as Promise<boolean>;

describe('a holder that sends an event, and then debits', () => {
  @Injectable()
  class Wallet {
    balance = 100;
    credits = 0;

    @DistributedLock({ key: 'wallet' })
    async debit(announce) {
      await announce();
      const { balance } = this;
      await sleep(30);
      this.balance = balance - 30;
    }

    @DistributedLock({ key: 'wallet' })
    async credit() {
      const { balance } = this;
      await sleep(60);
      this.balance = balance + 5;
      this.credits++;
    }
  }

  class UsesWallet {
    @Inject(Wallet) wallet: Wallet;
  }

  @Injectable()
  class Listeners extends UsesWallet {
    @OnEvent('plain')
    @OnEvent('async', { async: true })
    @OnEvent('nextTick', { nextTick: true })
    @OnEvent('promisified', { async: true, promisify: true })
    credit() {
      return this.wallet.credit();
    }
  }

  @Injectable({ scope: Scope.REQUEST })
  class ScopedListener extends UsesWallet {
    @OnEvent('scoped')
    credit() {
      return this.wallet.credit();
    }
  }

  class Debited {}
  class SagaStarted {}
  class Credit {}
  class CreditQuery {}

  @EventsHandler(Debited)
  class OnDebited extends UsesWallet {
    handle() {
      return this.wallet.credit();
    }
  }

  @CommandHandler(Credit)
  class OnCredit extends UsesWallet {
    execute() {
      return this.wallet.credit();
    }
  }

  @QueryHandler(CreditQuery)
  class OnQuery extends UsesWallet {
    execute() {
      return this.wallet.credit();
    }
  }

  @Injectable()
  class Sagas {
    @Saga()
    credit = (events) =>
      events.pipe(
        ofType(SagaStarted),
        map(() => new Credit()),
      );
  }

  const start = () =>
    startContext({
      imports: [EventEmitterModule.forRoot(), CqrsModule.forRoot()],
      providers: [Wallet, Listeners, ScopedListener, OnDebited, OnCredit, OnQuery, Sagas],
    });

  const emit = (event) => (app) => app.get(EventEmitter2).emit(event);
  const emitAsync = (event) => (app) => app.get(EventEmitter2).emitAsync(event);

  it.each([
    ['emit', 'after', emit('plain')],
    ['emit, to an async handler', 'after', emit('async')],
    ['emit, to a promisified handler', 'after', emit('promisified')],
    ['emit, to a request-scoped handler', 'after', emit('scoped')],
    ['emitAsync, which does not await an async handler', 'after', emitAsync('async')],
    ['emitAsync, which does not await a nextTick handler', 'after', emitAsync('nextTick')],
    ['a CQRS event', 'after', (app) => app.get(EventBus).publish(new Debited())],
    ['several CQRS events', 'after', (app) => app.get(EventBus).publishAll([new Debited()])],
    ['a saga', 'after', (app) => app.get(EventBus).publish(new SagaStarted())],
    ['emitAsync', 'inside', emitAsync('plain')],
    ['emitAsync, to a promisified handler', 'inside', emitAsync('promisified')],
    ['emitAsync, to a request-scoped handler', 'inside', emitAsync('scoped')],
    ['a command', 'inside', (app) => app.get(CommandBus).execute(new Credit())],
    ['a query', 'inside', (app) => app.get(QueryBus).execute(new CreditQuery())],
  ])('%s: the credit runs %s the hold', async (_, when, announce) => {
    const { app } = await start();
    const wallet = app.get(Wallet);
    await wallet.debit(() => announce(app));
    expect(wallet.credits).toBe(when === 'inside' ? 1 : 0);
    await until(() => wallet.credits === 1);
    expect(wallet.balance).toBe(75);
  });

  it("keeps a handler's lock out of the sender's scope", async () => {
    const { app, locks } = await start();
    await locks.scope(async () => {
      app.get(EventEmitter2).emit('plain');
      await until(() => app.get(Wallet).credits === 1);
      await until(async () => (await locks.inspect('wallet')).holders.length === 0);
    });
  });

  it('leaves the emitter as it was for its own listeners', async () => {
    const emitter = (await start()).app.get(EventEmitter2);
    const listener = jest.fn(function () {
      return this.event;
    });
    emitter.on('own', listener);
    expect(await emitter.emitAsync('own', 1)).toEqual(['own']);
    expect(listener).toHaveBeenCalledWith(1);
    emitter.on('own', listener, { async: true }).off('own', listener).off('own', listener);
    expect(emitter.emit('own')).toBe(false);
    expect(() => emitter.on('own', undefined)).toThrow('only accepts instances of Function');
  });
});

describe('work that a holder starts is a new owner', () => {
  it('cron jobs, intervals and timeouts', async () => {
    const entered = {};
    const probe = (name) => async () => (entered[name] = await entersKey(locks));
    @Injectable()
    class Jobs {
      @Cron('* * * * * *', { name: 'job', disabled: true })
      run() {
        return probe('cron')();
      }
    }
    const { app, locks } = await startContext({
      imports: [ScheduleModule.forRoot()],
      providers: [Jobs],
    });
    const registry = app.get(SchedulerRegistry);
    await locks.withLock('key', async () => {
      registry.getCronJob('job').start();
      registry.addInterval('interval', setInterval(probe('interval'), 10));
      registry.addTimeout('timeout', setTimeout(probe('timeout'), 10));
      await until(() => Object.keys(entered).length === 3);
      expect(entered).toEqual({ cron: false, interval: false, timeout: false });
    });
  });

  it('queue jobs', async () => {
    const redis = await startRedis();
    closeAfterTest({ close: () => redis.stop() });
    const entered = deferred<boolean>();
    @Processor('jobs')
    class Jobs extends WorkerHost {
      async process() {
        entered.resolve(await entersKey(locks));
      }
    }
    const connection = { host: HOST, port: redis.port };
    const { app, locks } = await startContext({
      imports: [
        BullModule.forRoot({ connection, extraOptions: { manualRegistration: true } }),
        BullModule.registerQueue({ name: 'jobs' }),
      ],
      providers: [Jobs],
    });
    await locks.withLock('key', async () => {
      app.get(BullRegistrar).register();
      await app.get(getQueueToken('jobs')).add('job', {});
      expect(await entered.promise).toBe(false);
    });
  });

  @Controller()
  class Probe {
    @Inject(LockService) locks: LockService;

    @Get()
    @MessagePattern('enters')
    enters() {
      return entersKey(this.locks);
    }
  }

  it.each([ExpressAdapter, FastifyAdapter])('routes, on %p', async (Adapter) => {
    const { app, locks } = await createApp({ controllers: [Probe] }, {}, new Adapter());
    await locks.withLock('key', async () => {
      await app.listen(0, HOST);
      expect(await (await fetch(await app.getUrl())).json()).toBe(false);
      if (Adapter === FastifyAdapter) expect((await app.inject({ url: '/' })).json()).toBe(false);
    });
  });

  it("but a route enters the lock of the app's own middleware", async () => {
    const { app, locks } = await createApp({ controllers: [Probe] });
    app.use((_request, response, next) =>
      locks.withLock('key', () => (next(), once(response, 'close'))),
    );
    await app.listen(0, HOST);
    expect(await (await fetch(await app.getUrl())).json()).toBe(true);
  });

  it.each([false, true])('messages, with inheritAppConfig %p', async (inheritAppConfig) => {
    class InProcess extends Server {
      listen = (ready) => ready();
      close() {}
      ask = (pattern) =>
        firstValueFrom(this.transformToObservable(this.getHandlerByPattern(pattern)({}, {})));
    }
    const strategy = new InProcess();
    const tcp = { transport: Transport.TCP, options: { host: HOST, port: await freePort() } };
    const client = closeAfterTest(ClientProxyFactory.create(tcp));
    const { app, locks } = await createApp({ controllers: [Probe] });
    for (const options of [tcp, { strategy }])
      app.connectMicroservice(options, { inheritAppConfig });
    await app.init();
    await locks.withLock('key', async () => {
      await app.startAllMicroservices();
      expect(await firstValueFrom(client.send('enters', {}))).toBe(false);
      expect(await strategy.ask('enters')).toBe(false);
    });
  });

  it.each(['ClientsModule', '@Client', 'a factory'])(
    'replies to a client from %s',
    async (kind) => {
      const tcp = { transport: Transport.TCP, options: { host: HOST, port: await freePort() } };
      @Injectable()
      class Clients {
        @Inject('injected') ClientsModule;
        @Client(tcp) '@Client';
      }
      const { app, locks } = await createApp({
        imports: [ClientsModule.register([{ name: 'injected', ...tcp }])],
        controllers: [Probe],
        providers: [Clients],
      });
      app.connectMicroservice(tcp);
      await (await app.startAllMicroservices()).init();
      const client = app.get(Clients)[kind] ?? closeAfterTest(ClientProxyFactory.create(tcp));

      const [connected, done] = [deferred(), deferred()];
      const holder = locks.withLock('key', async () => {
        await firstValueFrom(client.send('enters', {}));
        // What follows an awaited reply is still the holder's.
        connected.resolve(await entersKey(locks));
        await done.promise;
      });
      expect(await connected.promise).toBe(true);
      const stranger = client.send('enters', {}).pipe(mergeMap(() => entersKey(locks)));
      const entered = await firstValueFrom(stranger);
      done.resolve();
      await holder;
      expect(entered).toBe(false);
    },
  );
});

describe('an awaited nested call re-enters', () => {
  const later = (schedule) => (call) => new Promise((resolve) => schedule(() => resolve(call())));
  const limit = pLimit(1);

  it.each(
    Object.entries({
      setTimeout: later((run) => setTimeout(run, 1)),
      setImmediate: later(setImmediate),
      nextTick: later(process.nextTick),
      queueMicrotask: later(queueMicrotask),
      'Promise.all': async (call) => (await Promise.all([call(), call()]))[1],
      'a second catch': (call) => sleep(1).catch(String).then(call).catch(String),
      'rxjs timers': (call) => lastValueFrom(timer(1).pipe(delay(1), mergeMap(call))),
      'rxjs concatMap': (call) => lastValueFrom(from([1, 2]).pipe(concatMap(call))),
      'rxjs retry': (call) => lastValueFrom(of(1).pipe(mergeMap(() => defer(call).pipe(retry(1))))),
      'a stream': async (call) => (await Readable.from([1]).map(call).toArray())[0],
      "Node's own emitter": later((run) => new EventEmitter().on('event', run).emit('event')),
      'p-limit': (call) => limit(call),
    }),
  )('through %s', async (_, through) => {
    const { locks } = await startContext({ imports: [EventEmitterModule.forRoot()] });
    // A stranger's task is ahead of ours in the shared limiter.
    void limit(() => sleep(10));
    const token = () => locks.withLock('key', () => currentLock().token, { wait: 0 });
    await locks.withLock('key', async (lock) => expect(await through(token)).toBe(lock.token));
  });
});

describe('tasks in a queue that a holder shares with a stranger', () => {
  /** Whether the holder's task, and then the stranger's behind it, would enter the key. */
  async function whoEnters(add, providers = [], options = {}) {
    const { locks } = await startContext({ providers }, options);
    const task = () => sleep(10).then(() => entersKey(locks));
    const [queued, done] = [deferred(), deferred()];
    const holder = locks.withLock('key', async () => {
      const entered = add(task);
      queued.resolve();
      await done.promise;
      return entered;
    });
    await queued.promise;
    const stranger = await add(task);
    done.resolve();
    return { holder: await holder, stranger };
  }

  const onlyHolder = { holder: true, stranger: false };
  const inField = (value) => [{ provide: 'service', useValue: { field: value } }];

  it('are told apart in p-limit', async () => {
    expect(await whoEnters(pLimit(1))).toEqual(onlyHolder);
  });

  it("are told apart in a provider's p-queue", async () => {
    const queue = new PQueue({ concurrency: 1 });
    expect(await whoEnters((task) => queue.add(task), inField(queue))).toEqual(onlyHolder);
  });

  it('are not in any other p-queue, as the docs warn, without a remedy', async () => {
    const queue = new PQueue({ concurrency: 1 });
    const add = (task) => queue.add(task);
    expect(await whoEnters(add)).toEqual({ holder: true, stranger: true });
    expect(await whoEnters((task) => add(AsyncResource.bind(task)))).toEqual(onlyHolder);
    const defaults = { reentrant: false };
    expect(await whoEnters(add, [], { defaults })).toEqual({ holder: false, stranger: false });
  });

  it("are told apart in the callbacks of a provider's pg pool", async () => {
    const postgres = await startPostgres();
    closeAfterTest({ close: () => postgres.stop() });
    const ways = {
      query: (pool, callback) => pool.query('SELECT 1', callback),
      connect: (pool, callback) => pool.connect((_, client) => (callback(), client.release())),
      client: async (pool, callback) => {
        const client = await pool.connect();
        client.query('SELECT $1::int', [1], () => (callback(), client.release()));
      },
    };
    for (const [name, use] of Object.entries(ways)) {
      for (const isProvider of [true, false]) {
        const pool = new Pool({ connectionString: postgres.url, max: 1 });
        const add = (task) => new Promise((resolve) => use(pool, () => resolve(task())));
        const providers = isProvider ? [{ provide: Pool, useValue: pool }] : [];
        const entered = await whoEnters(add, providers);
        await pool.end();
        expect([name, entered]).toEqual([name, { holder: true, stranger: !isProvider }]);
      }
    }
  });
});
