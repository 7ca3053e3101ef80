import { inspect } from 'node:util';
import { Global, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import {
  DistributedLock,
  LockModule,
  LockService,
  LockUsageError,
  currentLock,
  memoryStore,
} from 'nestjs-distributed-lock';
import { until } from '../../support/until.js';
import { caught, closeAfterTest, sleep, startApp } from '../fixtures.js';

@Injectable()
class Orders {
  @DistributedLock({ key: 'order:{orderId}', wait: 0 })
  async process(orderId) {
    return [currentLock().token, await this.validate(orderId)];
  }

  @DistributedLock({ key: 'order:{orderId}', wait: 0 })
  async validate(orderId) {
    return currentLock().token;
  }
}

async function expectLocked(orders, app) {
  const [outer, inner] = await orders.process(1);
  expect(inner).toBe(outer);
  await using handle = await app.get(LockService).acquire('order:1');
  expect((await caught(orders.process(1))).key).toBe(handle.key);
}

describe('@DistributedLock binds', () => {
  class Inherited extends Orders {}

  it.each([
    ['a class', { useClass: Orders }],
    ['a subclass', { useClass: Inherited }],
    ['request scope', { useClass: Orders, scope: Scope.REQUEST }],
    ['transient scope', { useClass: Orders, scope: Scope.TRANSIENT }],
    ['a value', { useValue: new Orders() }],
    ['a factory', { useFactory: () => new Orders() }],
    ['an async factory', { useFactory: () => sleep(20, new Orders()) }],
    ['a request-scoped factory', { useFactory: async () => new Orders(), scope: Scope.REQUEST }],
  ])('%s', async (_, provider) => {
    const app = await startApp({ providers: [{ provide: 'orders', ...provider }] });
    await expectLocked(await app.resolve('orders'), app);
  });

  it('before the start-up hooks of other modules', async () => {
    const results = [];
    @Injectable()
    class Early {
      constructor(@Inject('orders') readonly orders) {}
      onModuleInit = async () => results.push(await this.orders.validate(1));
    }
    @Global()
    @Module({
      providers: [Early, { provide: 'orders', useFactory: () => sleep(20, new Orders()) }],
    })
    class EarlyModule {}

    await startApp({ imports: [EarlyModule] });
    expect(results).toEqual([expect.any(Number)]);
  });

  it('each instance to its own app', async () => {
    const [one, two] = [
      await startApp({ providers: [Orders] }),
      await startApp({ providers: [Orders] }),
    ];
    await one.get(LockService).acquire('order:2');
    expect((await caught(one.get(Orders).validate(2))).code).toBe('LOCK_BUSY');
    await expect(two.get(Orders).validate(2)).resolves.toBeGreaterThan(0);
  });

  it('with forRootAsync', async () => {
    @Module({ providers: [{ provide: 'store', useValue: memoryStore() }], exports: ['store'] })
    class Settings {}
    const locks = LockModule.forRootAsync({
      imports: [Settings],
      inject: ['store'],
      useFactory: (store) => sleep(1, { store }),
    });
    const app = await Test.createTestingModule({ imports: [locks], providers: [Orders] }).compile();
    await expectLocked(app.get(Orders), closeAfterTest(app));
  });

  it('nothing that no app has set up, and never runs unlocked', async () => {
    await startApp({ providers: [Orders] });
    const error = await caught(new Orders().validate(1));
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toContain('Orders.validate');
  });

  it('out of sight of loggers', async () => {
    const app = await startApp({ providers: [Orders] });
    expect(inspect(app.get(Orders), { depth: 9 })).not.toContain('links');
  });
});

describe('start-up', () => {
  it('fails for an option that the app cannot honour', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Reports {
      @DistributedLock({ key: 'k', store: 'missing' })
      async build() {}
    }
    await expect(startApp({ providers: [Reports] })).rejects.toThrow(/Reports\.build.*"missing"/);
  });

  it('fails for a static method or a generator', () => {
    const lock: any = DistributedLock({ key: 'k' });
    expect(() => lock(Orders, 'make', { value: async () => 1 })).toThrow('async instance method');
    expect(() => lock({}, 'walk', { value: async function* () {} })).toThrow(
      'async instance method',
    );
  });
});

describe('other decorators', () => {
  const steps = [];
  beforeEach(() => (steps.length = 0));

  it('schedule and dispatch, in either order', async () => {
    const record = () => void steps.push(currentLock().key);
    @Injectable()
    class Handlers {
      @Cron('0 0 1 1 *', { name: 'above', disabled: true })
      @DistributedLock({ key: 'cron:above' })
      async cronAbove() {
        record();
      }

      @DistributedLock({ key: 'cron:below' })
      @Cron('0 0 1 1 *', { name: 'below', disabled: true })
      async cronBelow() {
        record();
      }

      @OnEvent('paid')
      @DistributedLock({ key: 'above:{event.id}' })
      async eventAbove(event) {
        record();
      }

      @DistributedLock({ key: 'below:{event.id}' })
      @OnEvent('paid')
      async eventBelow(event) {
        record();
      }
    }
    const imports = [ScheduleModule.forRoot(), EventEmitterModule.forRoot()];
    const app = await startApp({ imports, providers: [Handlers] });
    await app.get(EventEmitter2).emitAsync('paid', { id: 1 });
    for (const job of app.get(SchedulerRegistry).getCronJobs().values()) await job.fireOnTick();
    await until(() => steps.length === 4);
    expect(steps.sort()).toEqual(['above:1', 'below:1', 'cron:above', 'cron:below']);
  });
});
