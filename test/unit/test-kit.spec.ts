import { execFileSync } from 'node:child_process';
import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  currentLock,
  DistributedLock,
  LockBusyError,
  LockLostError,
  LockModule,
  LockService,
  LockStoreError,
  LockUsageError,
  memoryStore,
} from 'nestjs-distributed-lock';
import { postgresStore } from 'nestjs-distributed-lock/postgres';
import { redlockStore } from 'nestjs-distributed-lock/redlock';
import { createLockTestKit, LockTestingModule, LockTestKit } from 'nestjs-distributed-lock/testing';
import { closeAfterTest } from './fixtures.js';

const HOUR = 3_600_000;
const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

@Injectable()
class Orders {
  @DistributedLock({ key: 'order:{id}', ttl: '1s', wait: '1m' })
  async pay(id: string, work?: () => unknown) {
    await this.validate(id);
    await work?.();
    return `paid ${id}`;
  }

  @DistributedLock({ key: 'order:{id}' })
  async validate(id: string) {}
}

let kit: LockTestKit;
let orders: Orders;

beforeEach(() => {
  kit = createLockTestKit({ stores: ['billing'] });
  orders = kit.bind(new Orders());
});

afterEach(async () => {
  await kit.close();
  jest.useRealTimers();
});

describe.each(['real', 'fake'])('the test kit under %s timers', (timers) => {
  beforeEach(() => void (timers === 'fake' && jest.useFakeTimers()));

  it('records the keys that are taken and held', async () => {
    await orders.pay('1', () => kit.assertHeld('order:1'));
    await kit.locks.withLock(['b', 'a'], () => kit.assertHeld('b', 'a'), { store: 'billing' });
    kit.assertTaken('order:1', 'a', 'b');
    kit.assertHeld();
    expect(() => kit.assertTaken('order:2')).toThrow(/\[ 'order:2' \], but they are \[ 'order:1'/);
    expect(() => kit.assertHeld('a')).toThrow(/held keys to be \[ 'a' \], but they are \[\]/);
  });

  it.each([
    ['a busy key', () => kit.makeBusy('k'), LockBusyError],
    ['an outage', () => kit.takeStoreDown(), LockStoreError],
  ])('shows %s to a call whose process has kept the lease', async (_, disturb, error) => {
    const call = () => kit.locks.withLock('k', () => 1, { lazyRelease: '1m' });
    await call();
    disturb();
    await expect(call()).rejects.toThrow(error);
  });

  it('makes a key busy at once, whatever the wait and the kind of lock', async () => {
    const free = kit.makeBusy('order:1');
    await expect(orders.pay('1')).rejects.toMatchObject({ code: 'LOCK_BUSY', reason: 'timeout' });
    for (const options of [{ permits: 3 }, { mode: 'read' as const }, { wait: Infinity }]) {
      await expect(kit.locks.acquire('order:1', options)).rejects.toThrow(LockBusyError);
    }
    await orders.pay('10');
    free();
    await orders.pay('1');
    kit.assertTaken('order:10', 'order:1');
  });

  it('makes every key of a pattern busy', async () => {
    kit.makeBusy(/^order:/g);
    for (const id of ['1', '2']) await expect(orders.pay(id)).rejects.toThrow(LockBusyError);
  });

  it('lets a caller wait until the key is freed', async () => {
    const free = kit.makeBusy('order:1', { letWait: true });
    const payment = orders.pay('1');
    await orders.pay('2');
    free();
    await payment;
    kit.assertTaken('order:2', 'order:1');
  });

  it('loses a held lock', async () => {
    const payment = orders.pay('1', async () => {
      await kit.lose('order:1');
      expect(currentLock().signal.aborted).toBe(true);
    });
    await expect(payment).rejects.toThrow(LockLostError);
    await expect(kit.lose('order:1')).rejects.toThrow(/the held keys are \[\]/);
    await orders.pay('1');
  });

  it('takes the store down, and brings it back with no lock left over', async () => {
    let restore!: () => void;
    await orders.pay('1', () => (restore = kit.takeStoreDown()));
    for (let call = 0; call < 30; call++) {
      await expect(orders.pay('1')).rejects.toThrow(LockStoreError);
    }
    const degraded = kit.locks.withLock('a', (lock) => lock.degraded, { onStoreDown: 'local' });
    expect(await degraded).toBe(true);
    restore();
    await kit.locks.withLock('order:1', () => {}, { wait: 0 });
  });

  it('passes a lock among callers under fair: false', async () => {
    const calls = [1, 2, 3].map((n) => kit.locks.withLock('a', async () => n, { fair: false }));
    expect(await Promise.all(calls)).toEqual([1, 2, 3]);
  });
});

describe.each([
  ['advanceTimersByTime', (ms: number) => jest.advanceTimersByTime(ms)],
  ['advanceTimersByTimeAsync', (ms: number) => jest.advanceTimersByTimeAsync(ms)],
])('the test kit under %s', (_, advance) => {
  beforeEach(() => void jest.useFakeTimers());
  const settle = () => jest.advanceTimersByTimeAsync(0);

  it('keeps a lock through thousands of leases', async () => {
    const payment = orders.pay('1', () => pause(HOUR));
    await settle();
    await advance(HOUR - 1);
    expect(await kit.locks.tryAcquire('order:1')).toBeNull();
    await advance(1);
    expect(await payment).toBe('paid 1');
  });

  it('wakes only a few times in a long jump, since each costs real time', async () => {
    await kit.locks.acquire('order:1').then(async (lock) => {
      const timers = jest.spyOn(globalThis, 'setImmediate');
      await advance(HOUR);
      expect(timers.mock.calls.length).toBeLessThan(10);
      timers.mockRestore();
      await lock.release();
    });
  });

  it('hands a lock over, and keeps it for the next holder too', async () => {
    const payments = [orders.pay('1', () => pause(30_000)), orders.pay('1', () => pause(HOUR))];
    for (const step of [30_000, HOUR]) {
      await settle();
      await advance(step);
    }
    expect(await Promise.all(payments)).toEqual(['paid 1', 'paid 1']);
  });

  it('ends a wait as busy', async () => {
    kit.makeBusy('order:1', { letWait: true });
    const outcome = orders.pay('1').catch((error) => error);
    await settle();
    await advance(61_000);
    expect(await outcome).toBeInstanceOf(LockBusyError);
  });

  it.each([
    { ttl: '10s', renew: false },
    { ttl: '1s', maxHold: '10s' },
  ])('still ends a lease with %j', async (options) => {
    const lock = await kit.locks.acquire('a', options);
    await advance(9000);
    expect(lock.held).toBe(true);
    await advance(1100);
    expect(lock.signal.aborted).toBe(true);
    await kit.locks.withLock('a', () => {}, { wait: 0 });
    await expect(lock.release()).rejects.toThrow(LockLostError);
  });

  it('keeps a key for holdAtLeast and no longer', async () => {
    const tick = () =>
      kit.locks.withLock('cron', () => 'ran', { holdAtLeast: '1m', onBusy: 'skip' });
    expect(await tick()).toBe('ran');
    await advance(59_000);
    expect(await tick()).toBeUndefined();
    await advance(1100);
    expect(await tick()).toBe('ran');
  });
});

describe('the test kit with Nest', () => {
  it('is provided by LockTestingModule, afresh for each app', async () => {
    const imports = [LockTestingModule.forRoot()];
    for (const id of ['1', '2']) {
      const app = await Test.createTestingModule({ imports, providers: [Orders] }).compile();
      await app.get(Orders).pay(id);
      app.get(LockTestKit).assertTaken(`order:${id}`);
      app.get(LockTestKit).takeStoreDown();
      await expect(app.get(LockService).acquire('a')).rejects.toThrow(LockStoreError);
      await app.close();
    }
  });

  it("replaces the locks of a whole app, and never opens the app's store", async () => {
    const connect = jest.fn();
    @Module({
      imports: [LockModule.forRoot({ store: { ...memoryStore(), connect } })],
      providers: [Orders],
    })
    class AppModule {}

    const app = await Test.createTestingModule({ imports: [AppModule] })
      .overrideProvider(LockService)
      .useValue(kit.locks)
      .compile();
    await app.init();
    await app.get(Orders).pay('1');
    await app.close();
    kit.assertTaken('order:1');
    expect(connect).not.toHaveBeenCalled();
  });
});

it('refuses bad input', () => {
  expect(() => kit.makeBusy(undefined as any)).toThrow(LockUsageError);
  expect(() => kit.makeBusy('a', { wait: true } as any)).toThrow(/Unknown option "wait"/);
  expect(() => createLockTestKit({ stores: 'billing' as any })).toThrow(/an array of names/);
});

it('loads with no test runner, and the contract then asks for one', () => {
  const script = `
    import { describeStoreContract } from './lib/testing/index.ts';
    try { describeStoreContract('x', { createStore() {} }); } catch (e) { console.log(e.message); }`;
  const output = execFileSync(
    process.execPath,
    ['--import', 'tsx', '--input-type=module', '-e', script],
    { encoding: 'utf8' },
  );
  expect(output).toContain('pass them as "runner"');
});

describe('a kit that is given the real store', () => {
  const redlock = () => redlockStore([1, 2, 3].map((port) => `redis://127.0.0.1:${port}`));
  const rowLock = () => postgresStore('postgres://127.0.0.1:1/shop', { strategy: 'row-lock' });
  const transfer = (lock) => lock.transfer({ ttl: '1m' });
  const kitFor = (options) => closeAfterTest(createLockTestKit(options));

  it.each([
    ['a read lock', redlock, { mode: 'read' }, () => 1],
    ['a note', redlock, { note: 'n' }, () => 1],
    ['a token', redlock, {}, (lock) => lock.token],
    ['a ticket', rowLock, {}, transfer],
    ['a thread', rowLock, { renew: 'thread' }, () => 1],
  ])('refuses %s where that store does', async (_, real, options: object, work) => {
    const refusal = { code: 'LOCK_USAGE', message: expect.stringContaining(real().kind) };
    const [main, named] = [kitFor({ store: real() }), kitFor({ stores: { other: real() } })];
    await expect(main.locks.withLock('k', work, options)).rejects.toMatchObject(refusal);
    await expect(
      named.locks.withLock('k', work, { ...options, store: 'other' }),
    ).rejects.toMatchObject(refusal);
    await named.locks.withLock('k', work, options);
  });

  it('never opens it, and serves what it can do', async () => {
    const store = { ...redlock(), connect: jest.fn() };
    const kit = kitFor({ store });
    const calls = [1, 2].map((n) => kit.locks.withLock('k', () => n, { renew: 'thread' }));
    expect(await Promise.all(calls)).toEqual([1, 2]);
    expect(store.connect).not.toHaveBeenCalled();
  });

  it('names a store that is none', () => {
    expect(() => kitFor({ stores: { other: 'redis://:secret@host' } })).toThrow(
      /^Option "stores.other" must be a lock store/,
    );
  });
});
