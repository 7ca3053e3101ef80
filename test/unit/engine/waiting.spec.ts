import { getEventListeners } from 'node:events';
import { LockBusyError, LockLostError, currentLock } from 'nestjs-distributed-lock';
import { withCancellation } from '../../../lib/engine/ownership/context.js';
import { until } from '../../support/until.js';
import { caught, faultyStore, gate, sleep, startLocks } from '../fixtures.js';

const never = () => new Promise(() => {});

describe('on fake time', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());
  const advance = (ms) => jest.advanceTimersByTimeAsync(ms);

  describe.each([
    ['dies', () => Promise.reject(new Error('down'))],
    ['freezes', never],
  ])('a store that %s under five waiters', (_, fault) => {
    it.each([
      ['long before their wait ends', 100, {}],
      ['just before their wait ends', 2900, {}],
      ['that skip a busy lock', 100, { onBusy: 'skip' }],
      ['that barge', 2900, { fair: false }],
    ])('fails them all as an outage: %s', async (_, after, options) => {
      const store = faultyStore();
      const locks = startLocks({ store });
      await locks.acquire('k');
      const waiters = [];
      for (let n = 0; n < 5; n++) {
        waiters.push(caught(locks.withLock('k', () => 1, { wait: 3000, ...options })));
        await advance(1);
      }
      await advance(after);
      store.faults = { acquire: fault, release: fault, ping: fault };
      await advance(5100);
      expect((await Promise.all(waiters)).map(({ code }) => code)).toEqual(
        Array(5).fill('LOCK_STORE'),
      );
      store.faults = {};
    });

    it('fails them all as an outage where a waiter has nothing to withdraw', async () => {
      const store = faultyStore({ fifo: false });
      const locks = startLocks({ store });
      await locks.acquire('k');
      const waiters = [1, 2, 3, 4, 5].map(() =>
        caught(locks.withLock('k', () => 1, { wait: 3000 })),
      );
      await advance(2900);
      store.faults = { acquire: fault, release: async () => false, ping: fault };
      await advance(2200);
      expect((await Promise.all(waiters)).map(({ code }) => code)).toEqual(
        Array(5).fill('LOCK_STORE'),
      );
      store.faults = {};
    });

    it.each([
      ['on their own', {}, (locks, all) => all()],
      ['that barge', { fair: false }, (locks, all) => all()],
      ['in one scope', {}, (locks, all) => locks.scope(all)],
    ])('lets them all fall back, in turn: %s', async (_, options, around) => {
      const store = faultyStore();
      const locks = startLocks({ store });
      await startLocks({ store }).acquire('k');
      const work = (lock) => new Promise((resolve) => setTimeout(resolve, 100, lock.degraded));
      const one = () => locks.withLock('k', work, { wait: 3000, onStoreDown: 'local', ...options });
      const all = () => Promise.all([1, 2, 3, 4, 5].map(() => one().catch(({ code }) => code)));
      const outcomes = around(locks, all);
      await advance(100);
      store.faults = { acquire: fault, release: fault, ping: fault };
      await advance(9000);
      expect(await outcomes).toEqual(Array(5).fill(true));
      store.faults = {};
    });
  });

  it.each([{ maxHold: 300 }, { ttl: 300, renew: false }])(
    'starts %j when a call has all its keys',
    async (options) => {
      const locks = startLocks();
      const blocker = await locks.acquire('b');
      const acquiring = locks.acquire(['a', 'b'], options);
      await advance(600);
      await blocker.release();
      await advance(1);
      const lock = await acquiring;
      await advance(280);
      expect(lock.held).toBe(true);
      await advance(30);
      expect(lock.signal.reason).toBeInstanceOf(LockLostError);
    },
  );

  it('keeps every key for holdAtLeast from when a call has them all', async () => {
    const locks = startLocks();
    const blocker = await locks.acquire('b');
    const call = locks.withLock(['a', 'b'], () => 1, { holdAtLeast: 1000, wait: '5s' });
    await advance(600);
    await blocker.release();
    await advance(900);
    await call;
    expect((await locks.inspect('a')).holders).toHaveLength(1);
  });

  it('does not count a grace period as the wait of a call with several keys', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const blocker = await locks.acquire('c');
    store.faults.acquire = (send) =>
      performance.now() < 3000 ? Promise.resolve({ status: 'later', retryIn: 500 }) : send();
    const patient = locks.withLock(['a', 'b', 'c'], () => 'done', { wait: 1000 });
    const hasty = caught(locks.withLock(['c', 'd', 'e'], () => 'done', { wait: 200 }));
    await advance(3500);
    expect(await hasty).toBeInstanceOf(LockBusyError);
    await blocker.release();
    expect(await patient).toBe('done');
  });

  it.each(['a', 'b'])('reports a fault on key %s without the other’s grace period', async (bad) => {
    const store = faultyStore();
    store.faults.acquire = async (_, { key }) => {
      if (key === bad) throw new Error('down');
      return { status: 'later', retryIn: 5000 };
    };
    const failed = jest.fn();
    startLocks({ store }).withLock(['a', 'b'], never).catch(failed);
    await advance(10);
    expect(failed.mock.calls).toMatchObject([[{ code: 'LOCK_STORE' }]]);
  });

  describe('a grace period does not count as the wait of', () => {
    function startInGrace(from) {
      const store = faultyStore();
      const isOn = () => performance.now() >= from && performance.now() < 3000;
      store.faults.acquire = (send) =>
        isOn() ? Promise.resolve({ status: 'later', retryIn: 500 }) : send();
      return startLocks({ store, defaults: { wait: 1000 } });
    }
    const three = (call) => Promise.all([call(), call(), call()]);

    it('calls that share a lease', async () => {
      const locks = startInGrace(0);
      const calls = three(() => locks.withLock('k', () => 1, { lazyRelease: 50 }));
      await advance(3600);
      expect(await calls).toEqual([1, 1, 1]);
    });

    it('calls that share a lease, but the time before it does', async () => {
      const locks = startInGrace(2500);
      await locks.acquire('k');
      const call = () => caught(locks.withLock('k', () => 1, { lazyRelease: 50, wait: 3000 }));
      const endings = three(() => call().then(() => performance.now()));
      await advance(7000);
      expect(Math.max(...(await endings))).toBeLessThan(4100);
    });

    it('calls that share a lease, but the time between two of them does', async () => {
      const store = faultyStore();
      const locks = startLocks({ store, defaults: { wait: 3000, lazyRelease: 50 } });
      await startLocks({ store }).acquire('k');
      const isOn = () =>
        performance.now() < 100 || (performance.now() > 2400 && performance.now() < 2900);
      store.faults.acquire = (send) =>
        isOn() ? Promise.resolve({ status: 'later', retryIn: 500 }) : send();
      const endings = three(() =>
        caught(locks.withLock('k', () => 1)).then(() => performance.now()),
      );
      await advance(7000);
      expect(Math.max(...(await endings))).toBeLessThan(4600);
    });

    it('calls that run side by side in a scope', async () => {
      const locks = startInGrace(0);
      const calls = locks.scope(() => three(() => locks.withLock('k', () => 1, { wait: 0 })));
      await advance(3600);
      expect(await calls).toEqual([1, 1, 1]);
    });

    it('waiters behind the one that polls', async () => {
      const locks = startInGrace(100);
      const holder = await locks.acquire('k');
      const calls = three(() => locks.withLock('k', () => 1));
      await advance(3200);
      await holder.release();
      expect(await calls).toEqual([1, 1, 1]);
    });
  });

  it.each([
    ['stalled', {}, () => jest.spyOn(performance, 'now').mockReturnValue(performance.now() + 5000)],
    ['unreachable', {}, (store) => store.fail('renew')],
    ['revoked', {}, (store) => (store.faults.renew = async () => 0)],
    ['expired', { renew: false }, () => {}],
    ['maxHold', { maxHold: 700 }, () => {}],
  ])('names the cause of a loss: %s', async (cause, options, trouble) => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const losses = [];
    locks.events.on('lost', (_, loss) => losses.push(loss));
    const lock = await locks.acquire('k', { ttl: 1000, ...options });
    trouble(store);
    await advance(1100);
    jest.restoreAllMocks();
    expect(losses).toEqual([{ cause, token: lock.token, held: expect.any(Number) }]);
  });
});

describe('a turn behind a handle', () => {
  it('obeys wait when the handle has left the call that took it', async () => {
    const locks = startLocks();
    await locks.withLock('k', async () => {
      const handle = await locks.withLock('k', () => locks.acquire('k'));
      expect(await locks.tryAcquire('k')).toBeNull();
      await handle.release();
    });
  });

  it('obeys wait when the handle appears only after it has queued', async () => {
    const locks = startLocks();
    await locks.withLock('k', async () => {
      const escaping = locks.withLock('k', () => sleep(10).then(() => locks.acquire('k')));
      expect(await locks.tryAcquire('k')).toBeNull();
      await (await escaping).release();
    });
  });

  it('obeys wait when the handle is itself queued', async () => {
    const locks = startLocks();
    const { open, opened } = gate();
    await locks.withLock('k', async () => {
      const [sibling, queued] = [locks.withLock('k', () => opened), locks.acquire('k')];
      expect(await locks.tryAcquire('k')).toBeNull();
      open();
      await sibling;
      await (await queued).release();
    });
  });
});

describe('a nested call', () => {
  it('re-enters from the then of a lazy result', async () => {
    const locks = startLocks({ defaults: { wait: 50 } });
    const query = {
      then: (resolve, reject) => locks.withLock('k', () => 'ran').then(resolve, reject),
    };
    expect(await locks.withLock('k', () => query)).toBe('ran');
    expect(await (await locks.acquire('k')).run(() => query)).toBe('ran');
  });

  it('has events for a key that it takes after its holder has ended', async () => {
    const locks = startLocks();
    const events = [];
    let nested;
    await locks.withLock('x', () =>
      locks.withLock('y', async () => {
        const sibling = locks.withLock('x', () => sleep(20));
        for (const name of ['attempt', 'acquired', 'released']) {
          locks.events.on(name, ({ label }) => label === 'late' && events.push(name));
        }
        nested = Promise.all([sibling, locks.withLock(['x', 'y'], () => 1, { name: 'late' })]);
      }),
    );
    await nested;
    expect(events).toEqual(['attempt', 'acquired', 'released']);
  });

  it('with reentrant: false queues as a stranger, and is no deadlock', async () => {
    const locks = startLocks();
    let stranger;
    const token = await locks.withLock('k', async (lock) => {
      expect(await locks.tryAcquire('k', { reentrant: false })).toBeNull();
      stranger = locks.withLock('k', () => currentLock().token, { reentrant: false });
      await sleep(100);
      return lock.token;
    });
    expect(await stranger).toBeGreaterThan(token);
  });

  it('is logged once for each label when its holder has not awaited it', async () => {
    const logger = { log: jest.fn(), warn: jest.fn(), error: jest.fn() };
    const locks = startLocks({ logger });
    await locks.withLock('order:0', () => locks.withLock('order:0', () => sleep(1)));
    expect(logger.warn).not.toHaveBeenCalled();
    for (const key of ['order:1', 'order:2']) {
      const [stray] = await locks.withLock(key, () => [locks.withLock(key, () => sleep(5))]);
      await stray;
    }
    expect(logger.warn.mock.calls).toEqual([
      [expect.stringMatching(/"order:\{id\}".*did not await/)],
    ]);
  });
});

describe('a signal', () => {
  it('gets one listener however many calls share it, and none afterwards', async () => {
    const locks = startLocks();
    const controller = new AbortController();
    const { signal } = controller;
    await locks.acquire('k');
    const calls = Array.from({ length: 50 }, () => caught(locks.acquire('k', { signal })));
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    controller.abort('enough');
    expect(await Promise.all(calls)).toEqual(Array(50).fill('enough'));
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  it('of the context cancels only the calls that hold nothing', async () => {
    const locks = startLocks();
    const controller = new AbortController();
    const blocker = await locks.acquire('k');
    const [plain, nested] = withCancellation(controller.signal, () => [
      caught(locks.scope(() => locks.withLock('k', () => 1))),
      locks.withLock('outer', () => locks.withLock('k', () => 'done')),
    ]);
    await until(async () => (await locks.inspect('k')).waiters.length === 2);
    controller.abort('gone');
    expect(await plain).toBe('gone');
    await blocker.release();
    expect(await nested).toBe('done');
  });
});
