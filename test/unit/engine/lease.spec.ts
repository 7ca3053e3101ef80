import { inspect } from 'node:util';
import { LockLostError, LockStoreError, LockUsageError } from 'nestjs-distributed-lock';
import { blockEventLoop, caught, faultyStore, gate, sleep, startLocks } from '../fixtures.js';

describe('a lease, on fake time', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());
  const advance = (ms) => jest.advanceTimersByTimeAsync(ms);
  const renewals = (store) => store.requests.filter((name) => name === 'renew').length;

  it('is renewed every third of its ttl, and never after release', async () => {
    const store = faultyStore();
    const handle = await startLocks({ store }).acquire('k', { ttl: '9s' });
    await advance(30_500);
    expect([handle.held, renewals(store)]).toEqual([true, 10]);
    await handle.release();
    await advance(30_000);
    expect(renewals(store)).toBe(10);
  });

  it.each([
    { ttl: 1000, renew: false },
    { ttl: 300, maxHold: 1000 },
  ])('ends with %j', async (options) => {
    const locks = startLocks();
    const handle = await locks.acquire('k', options);
    await advance(950);
    expect(handle.signal.aborted).toBe(false);
    await advance(60);
    expect(handle.signal.reason).toBeInstanceOf(LockLostError);
    await advance(300);
    expect(await locks.tryAcquire('k')).not.toBeNull();
    expect(await caught(handle.release())).toBeInstanceOf(LockLostError);
  });

  it('renews a fixed lease only up to its end when the store gives less', async () => {
    const store = faultyStore();
    store.faults.acquire = (send) => send().then((grant) => ({ ...grant, ttl: 300 }));
    store.faults.renew = (send) => send().then((given) => Math.min(given, 300));
    const handle = await startLocks({ store }).acquire('k', { ttl: 1000, renew: false });
    await advance(950);
    expect(handle.held).toBe(true);
    await advance(60);
    expect(handle.held).toBe(false);
  });

  it('logs a bounded number of losses', async () => {
    const logger = { log: jest.fn(), warn: jest.fn(), error: jest.fn() };
    const locks = startLocks({ logger });
    for (let n = 0; n < 50; n++) await locks.acquire(`k:${n}`, { maxHold: 10 });
    await advance(20);
    expect(logger.error.mock.calls).toEqual(
      Array(10).fill([
        expect.stringMatching(/^Lock "k:\{id\}" was lost before its work ended: .*cause maxHold/),
      ]),
    );
  });

  it('extends and shortens', async () => {
    const locks = startLocks();
    const handle = await locks.acquire('k', { ttl: 1000, renew: false });
    await handle.extend('10s');
    await advance(9000);
    expect(handle.held).toBe(true);
    await handle.extend(100);
    await advance(100);
    expect(await caught(handle.extend(100))).toBeInstanceOf(LockLostError);
  });

  it('retries a failed renewal, and is lost before the store would free it', async () => {
    const store = faultyStore();
    const handle = await startLocks({ store }).acquire('k', { ttl: 3000 });
    store.fail('renew');
    await advance(2500);
    store.faults = {};
    await advance(1000);
    expect(handle.held).toBe(true);

    store.fail('renew');
    const [{ timeLeft }] = (await startLocks({ store }).inspect('k')).holders;
    await advance(timeLeft - 5);
    expect(handle.signal.aborted).toBe(true);
  });

  it('counts from the request, not from the reply', async () => {
    const store = faultyStore();
    store.faults.acquire = (send) =>
      send().then((grant) => new Promise((resolve) => setTimeout(resolve, 300, grant)));
    const acquiring = startLocks({ store }).acquire('k', { ttl: 1000, renew: false });
    await advance(300);
    const handle = await acquiring;
    await advance(700);
    expect(handle.held).toBe(false);
  });

  it('asks again rather than start work on a grant that took over a third of the ttl', async () => {
    const store = faultyStore();
    store.faults.acquire = (send) => {
      store.faults = {};
      return send().then((grant) => new Promise((resolve) => setTimeout(resolve, 800, grant)));
    };
    const locks = startLocks({ store });
    const acquiring = locks.acquire('k', { ttl: 1000, renew: false, wait: 0 });
    await advance(800);
    await acquiring;
    expect((await locks.inspect('k')).holders[0].timeLeft).toBe(1000);
  });

  it('awaits that second answer even when the wait ends meanwhile', async () => {
    const store = faultyStore();
    const delays = [800, 100];
    store.faults.acquire = async () => {
      store.faults.acquire = (send) =>
        send().then(
          (grant) => new Promise((resolve) => setTimeout(resolve, delays.shift(), grant)),
        );
      return { status: 'taken', retryIn: 100 };
    };
    const acquiring = startLocks({ store }).acquire('k', { ttl: 1500, wait: 950 });
    await Promise.all([expect(acquiring).resolves.toMatchObject({ held: true }), advance(1100)]);
  });

  it('blames a store that is always that slow, and leaves nothing', async () => {
    const store = faultyStore();
    store.faults.acquire = (send) =>
      send().then((grant) => new Promise((resolve) => setTimeout(resolve, 400, grant)));
    const locks = startLocks({ store });
    const failure = caught(locks.acquire('k', { ttl: 1000, wait: 0 }));
    await advance(1210);
    expect((await failure).message).toContain('over a third of the ttl');
    expect((await locks.inspect('k')).holders).toEqual([]);
  });

  it('succeeds when the release fails, and releases in the background', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    store.fail('release');
    expect(await locks.withLock('k', () => 'done')).toBe('done');
    await advance(600);
    store.faults = {};
    await advance(300);
    expect((await locks.inspect('k')).holders).toEqual([]);
  });

  it('releases a grant that arrives after the caller gave up', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const { open, opened } = gate();
    store.faults.acquire = (send) => opened.then(send);
    const failure = caught(locks.acquire('k'));
    await advance(2010);
    expect(await failure).toBeInstanceOf(LockStoreError);
    open();
    await advance(1);
    expect((await locks.inspect('k')).holders).toEqual([]);
  });

  it('does not count the time for which the store delays grants as waiting', async () => {
    const store = faultyStore();
    store.faults.acquire = (send) =>
      performance.now() < 3000 ? Promise.resolve({ status: 'later', retryIn: 700 }) : send();
    const call = startLocks({ store }).withLock('k', () => 'done', { wait: 0 });
    await advance(4000);
    expect(await call).toBe('done');
  });

  it('lets a waiter ride out an outage, and blames the store if it lasts', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const handle = await locks.acquire('k');
    const hasty = caught(locks.acquire('k', { wait: '2s' }));
    const patient = locks.withLock('k', () => 'done', { wait: '10s' });
    await advance(10);
    store.fail('acquire');
    await advance(4000);
    expect(await hasty).toBeInstanceOf(LockStoreError);
    store.faults = {};
    await handle.release();
    expect(await patient).toBe('done');
  });

  it('polls once for all the waiters on a key', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const handle = await locks.acquire('k');
    const calls = Array.from({ length: 100 }, (_, n) => locks.withLock('k', () => n));
    await advance(2100);
    expect(store.requests).toHaveLength(1 + 100 + 4);
    await handle.release();
    expect(await Promise.all(calls)).toHaveLength(100);
  });

  it('ignores a hand-over that has lapsed', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    await locks.acquire('k');
    const waiting = caught(locks.acquire('k'));
    await advance(3000);
    store.contexts[0].listener.granted(2, { status: 'granted', token: 1, ttl: 2000 }, 0);
    await advance(2010);
    expect((await waiting).code).toBe('LOCK_BUSY');
  });
});

describe('a lease, on real time', () => {
  it('is lost at once after a stall past its ttl, and the error has the result', async () => {
    const locks = startLocks();
    const stall = (lock) => (blockEventLoop(250), lock.held);
    const error = await caught(locks.withLock('k', stall, { ttl: 200 }));
    expect(error).toBeInstanceOf(LockLostError);
    expect([error.key, error.result]).toEqual(['k', false]);
  });

  it('does not start work on the short lease of a hand-over', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    store.faults.acquire = (send) => send().then(() => ({ status: 'taken' }));
    const work = (lock) => (blockEventLoop(400), [lock.held, [...store.requests]]);
    const call = locks.withLock('k', work);
    await sleep(1);
    store.faults = {};
    const grant = { status: 'granted', token: 1, ttl: 300 };
    store.contexts[0].listener.granted(1, grant, performance.now());
    expect(await call).toEqual([true, ['acquire', 'acquire']]);
  });

  it('is not lost while the unread reply to a renewal may yet save it', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const renewing = gate();
    store.faults.renew = (send) =>
      send()
        .then(() => (renewing.open(), new Promise(setImmediate)))
        .then(() => 60_000);
    const work = async (lock) => {
      await renewing.opened;
      blockEventLoop(900);
      expect([lock.held, lock.signal.aborted]).toEqual([false, false]);
      return locks.withLock('k', () => lock.held);
    };
    expect(await locks.withLock('k', work, { ttl: 1200 })).toBe(true);
  });

  it('renews before work starts if other work has used up the lease since its grant', async () => {
    const store = faultyStore();
    const locks = startLocks({ store, defaults: { ttl: 1500 } });
    const first = locks.withLock('a', () => blockEventLoop(600));
    const second = locks.withLock('b', () => store.requests.includes('renew'));
    expect(await Promise.all([first, second])).toEqual([undefined, true]);
  });

  it('does not blame the store for a stall of its own', async () => {
    const store = faultyStore();
    store.faults.acquire = (send) =>
      sleep(1)
        .then(() => sleep(10))
        .then(send);
    const locks = startLocks({ store, storeTimeout: 400 });
    const calls = Array.from({ length: 40 }, (_, n) => locks.withLock(`k:${n}`, () => 'done'));
    blockEventLoop(500);
    expect(await Promise.all(calls)).toEqual(Array(40).fill('done'));
  });

  it('passes the work’s own error through a loss', async () => {
    const locks = startLocks();
    const own = new Error('own');
    const work = () => locks.forceRelease('k').then(() => Promise.reject(own));
    expect(await caught(locks.withLock('k', work))).toBe(own);
  });

  it('is released by await using', async () => {
    const locks = startLocks();
    const handle = await locks.acquire('k');
    await handle[Symbol.asyncDispose]();
    expect(handle.held).toBe(false);
    expect(await caught(handle.extend('1s'))).toBeInstanceOf(LockUsageError);
    expect(await locks.tryAcquire('k')).not.toBeNull();
  });

  it('shows a logger neither its key nor its store', async () => {
    const handle = await startLocks().acquire('user:alice');
    expect(JSON.stringify(handle)).toBe('{"label":"user:{id}","held":true,"degraded":false}');
    expect(inspect(handle, { depth: 9 })).not.toContain('alice');
  });
});
