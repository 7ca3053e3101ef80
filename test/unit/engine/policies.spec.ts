import { inspect } from 'node:util';
import { LockBusyError, LockStoreError, LockUsageError } from 'nestjs-distributed-lock';
import { until } from '../../support/until.js';
import { caught, faultyStore, gate, sleep, startLocks } from '../fixtures.js';

const local = { onStoreDown: 'local' };

function downStore() {
  const store = faultyStore();
  store.fail('acquire', 'ping');
  return store;
}

describe('a busy lock', () => {
  it('throws, skips or supplies a result', async () => {
    const locks = startLocks({ defaults: { wait: 0 } });
    await locks.acquire('k');
    expect(await caught(locks.withLock('k', () => 1))).toMatchObject({
      code: 'LOCK_BUSY',
      key: 'k',
    });
    expect(await locks.withLock('k', () => 1, { onBusy: 'skip' })).toBeUndefined();
    expect(await locks.withLock('k', () => 1, { onBusy: ({ key }) => key })).toBe('k');
  });

  it('does not set off the policies of the lock around it, and is no longer safe to retry', async () => {
    const locks = startLocks();
    await locks.acquire('inner');
    const work = jest.fn(() => locks.withLock('inner', () => 1, { wait: 0 }));
    const error = await caught(
      locks.withLock('outer', work, { onBusy: 'skip', retry: { attempts: 2 } }),
    );
    expect([error.code, error.getStatus(), work.mock.calls.length]).toEqual(['LOCK_BUSY', 500, 1]);
  });

  it('is retried with growing, jittered, logged pauses', async () => {
    const logger = { log: jest.fn(), warn: jest.fn(), error: jest.fn() };
    const locks = startLocks({ logger });
    const delays = [];
    locks.events.on('retry', (_, { delay }) => delays.push(delay));
    await locks.acquire('order:17');
    const error = await caught(
      locks.acquire('order:17', { wait: 0, retry: { attempts: 3, delay: 8 } }),
    );
    expect(error).toBeInstanceOf(LockBusyError);
    expect(delays.map((delay, n) => delay >= 4 * 2 ** n && delay <= 8 * 2 ** n)).toEqual([
      true,
      true,
      true,
    ]);
    expect(logger.warn.mock.calls[2][0]).toMatch(
      /^Retry 3 in \d+ ms: Lock "order:\{id\}" was not granted/,
    );
  });

  it('is granted on a retry, and a signal cuts the pause short', async () => {
    const locks = startLocks();
    const handle = await locks.acquire('k');
    const slow = { wait: 0, retry: { attempts: 1, delay: '1h' }, signal: AbortSignal.timeout(5) };
    expect((await caught(locks.acquire('k', slow))).name).toBe('TimeoutError');
    locks.events.on('retry', () => handle.release());
    expect(await locks.withLock('k', () => 1, { wait: 0, retry: { attempts: 1, delay: 5 } })).toBe(
      1,
    );
  });

  it('is the answer past maxWaiters', async () => {
    const locks = startLocks({ maxWaiters: 2 });
    const handle = await locks.acquire('k');
    const waiters = [1, 2].map((n) => locks.withLock('k', () => n));
    expect((await caught(locks.acquire('k'))).message).toContain('maxWaiters');
    await handle.release();
    expect(await Promise.all(waiters)).toEqual([1, 2]);
  });
});

describe('several keys', () => {
  const holders = (locks, keys) =>
    Promise.all(keys.map(async (key) => (await locks.inspect(key)).holders.length));

  it('are asked for in one round trip', async () => {
    const store = faultyStore();
    const { open, opened } = gate();
    store.faults.acquire = (send) => opened.then(send);
    const call = startLocks({ store }).withLock(['c', 'a', 'b'], ({ keys }) => keys);
    expect(store.requests).toEqual(['acquire', 'acquire', 'acquire']);
    open();
    expect(await call).toEqual(['a', 'b', 'c']);
  });

  it('hold only the keys before the one that they wait for', async () => {
    const locks = startLocks();
    const middle = await locks.acquire('b');
    const call = locks.acquire(['a', 'b', 'c']);
    await until(async () => (await locks.inspect('b')).waiters.length === 1);
    expect(await holders(locks, ['a', 'c'])).toEqual([1, 0]);
    await middle.release();
    expect(Object.keys((await call).tokens)).toEqual(['a', 'b', 'c']);
  });

  it('are asked for in one round trip after a wait, too', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const first = await locks.acquire('a');
    const call = locks.withLock(['a', 'b', 'c'], ({ keys }) => keys);
    await until(async () => (await locks.inspect('a')).waiters.length === 1);
    const { open, opened } = gate();
    const asked: string[] = [];
    store.faults.acquire = (send, { key }) => (asked.push(key), opened.then(send));
    await first.release();
    await until(() => asked.includes('b') && asked.includes('c'));
    open();
    expect(await call).toEqual(['a', 'b', 'c']);
  });

  it('do not snatch keys from local waiters where the store has no queue', async () => {
    const store = faultyStore({ fifo: false });
    const locks = startLocks({ store });
    await locks.acquire('a');
    void caught(locks.acquire('a'));
    await sleep(1);
    store.faults.acquire = jest.fn((send) => send());
    expect(await locks.tryAcquire(['a', 'b'])).toBeNull();
    expect(store.faults.acquire.mock.calls.map(([, { key }]) => key)).not.toContain('b');
  });

  it.each(['fails', 'is cancelled'])('leave nothing when the request for one %s', async (how) => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const stuck = () => (how === 'fails' ? Promise.reject(new Error('down')) : gate().opened);
    store.faults.acquire = (send, { key }) => (key === 'b' ? stuck() : send());
    const error = await caught(locks.acquire(['a', 'b', 'c'], { signal: AbortSignal.timeout(50) }));
    expect(error.name).toBe(how === 'fails' ? 'LockStoreError' : 'TimeoutError');
    expect(await holders(locks, ['a', 'b', 'c'])).toEqual([0, 0, 0]);
  });
});

describe('the breaker', () => {
  it('fails calls without asking the store, still renews, and closes by itself', async () => {
    const store = faultyStore();
    const locks = startLocks({ store, breaker: { threshold: 2, halfOpenAfter: 10 } });
    const changes = [];
    locks.events.on('circuit', (_, open) => changes.push(open));
    const handle = await locks.acquire('held');
    store.fail('acquire', 'ping');
    await Promise.allSettled([locks.acquire('a'), locks.acquire('b')]);
    await until(() => changes.length > 0);

    store.requests.length = 0;
    expect((await caught(locks.acquire('c'))).message).toContain('breaker is open');
    expect(store.requests).not.toContain('acquire');
    await handle.extend('1m');
    await until(() => store.requests.filter((name) => name === 'ping').length > 1);
    store.faults = {};
    await until(() => changes.length > 1);
    expect(changes).toEqual([true, false]);
    expect(await locks.withLock('c', () => 1)).toBe(1);
  });

  it('opens when only acquires fail, though the releases that follow them succeed', async () => {
    const locks = startLocks({ store: downStore() });
    for (let n = 0; n < 5; n++) await caught(locks.acquire('k')).then(() => sleep(1));
    const { message, cause } = await caught(locks.acquire('k'));
    expect(message).toContain(`breaker is open (${cause.message})`);
  });

  it('is not tripped by contention, the work’s errors or scattered faults', async () => {
    const store = faultyStore();
    const locks = startLocks({ store, breaker: { threshold: 2 } });
    await locks.acquire('busy');
    for (let n = 0; n < 5; n++) {
      store.fail('acquire');
      expect((await caught(locks.acquire('k'))).message).toContain('(down)');
      await sleep(1);
      store.faults = {};
      expect(await locks.tryAcquire('busy')).toBeNull();
      expect(await caught(locks.withLock('k', () => Promise.reject('own')))).toBe('own');
      await sleep(1);
    }
  });
});

describe('a store that is down', () => {
  it('gives an error that shows neither the key nor what the driver attached', async () => {
    const store = faultyStore();
    const fault = Object.assign(new Error('no rights to user:alice'), { args: ['hunter2'] });
    store.faults.acquire = () => Promise.reject(fault);
    const error = await caught(startLocks({ store }).acquire('user:alice'));
    expect(error).toBeInstanceOf(LockStoreError);
    expect(error.message).toContain('no rights to user:{id}');
    expect(inspect(error, { depth: 9 }) + JSON.stringify(error)).not.toMatch(/alice|hunter2/);
  });

  it('degrades on request: visible, logged and with no token', async () => {
    const logger = { log: jest.fn(), warn: jest.fn(), error: jest.fn() };
    const locks = startLocks({ store: downStore(), logger });
    const handle = await locks.acquire('k', local);
    expect([handle.degraded, handle.held]).toEqual([true, true]);
    expect(() => handle.token).toThrow(LockUsageError);
    expect(logger.warn).toHaveBeenCalledWith(expect.stringContaining('degraded'));
    expect(await locks.tryAcquire('k', local)).toBeNull();
  });

  it('keeps degraded and normal holders apart, both ways', async () => {
    const store = faultyStore();
    const locks = startLocks({ store, breaker: false });
    const normal = await locks.acquire('k');
    store.fail('acquire');
    expect(await locks.tryAcquire('k', local)).toBeNull();
    const waiting = locks.acquire('k', local);
    await sleep(5);
    await normal.release();
    const degraded = await waiting;

    store.faults = {};
    expect(await locks.tryAcquire('k')).toBeNull();
    const next = locks.acquire('k');
    await sleep(5);
    await degraded.release();
    expect((await next).degraded).toBe(false);
  });

  it.each([{ maxHold: 300 }, { renew: false, ttl: 300 }])(
    'starts the limit %j only when the holder of the other kind has left',
    async (limit) => {
      jest.useFakeTimers();
      try {
        const store = faultyStore();
        const locks = startLocks({ store, breaker: false });
        const normal = await locks.acquire('k');
        store.fail('acquire');
        const waiting = locks.acquire('k', { ...local, ...limit });
        await jest.advanceTimersByTimeAsync(1000);
        await normal.release();
        const lock = await waiting;
        await jest.advanceTimersByTimeAsync(250);
        expect(lock.held).toBe(true);
        await jest.advanceTimersByTimeAsync(100);
        expect(lock.held).toBe(false);
        await caught(lock.release());
      } finally {
        jest.useRealTimers();
      }
    },
  );

  it('lets only calls that asked for the fallback re-enter a degraded hold', async () => {
    const locks = startLocks({ store: downStore() });
    const handle = await locks.acquire('k', local);
    expect(await handle.run(() => locks.withLock('k', (lock) => lock.degraded, local))).toBe(true);
    expect(await handle.run(() => caught(locks.withLock('k', () => 1)))).toBeInstanceOf(
      LockStoreError,
    );
  });

  it('never degrades in a closing app', async () => {
    const store = faultyStore();
    const locks = startLocks({ store, shutdownTimeout: '10s' });
    const { open, opened } = gate();
    const holder = locks.withLock('a', () => opened.then(() => caught(locks.acquire('b', local))));
    await sleep(1);
    const drained = locks.drain();
    store.fail('acquire');
    open();
    expect(await holder).toBeInstanceOf(LockStoreError);
    await drained;
  });
});

describe('fair: false', () => {
  const barge = { fair: false };

  it('keeps a short extension from failing the holder before it', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const { open, opened } = gate();
    const holder = locks.withLock('k', () => opened);
    const queued = locks.withLock('k', () => undefined);
    await sleep(5);
    const earlier = locks.withLock('k', () => 'done', barge);
    const later = locks.withLock('k', (lock) => lock.extend(20), barge).catch(() => undefined);
    store.faults.renew = (send) => {
      store.faults.renew = store.faults.release = (next) => sleep(30).then(next);
      return send();
    };
    open();
    expect(await earlier).toBe('done');
    await Promise.all([holder, queued, later]);
  });

  /** Barging begins once someone in the process waits for the key. */
  async function queueRival(locks) {
    const done = locks.withLock('k', () => undefined);
    await sleep(1);
    return { done };
  }

  it('passes one lease along with growing tokens and few requests', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const first = await locks.acquire('k');
    const tokens = [first.token];
    const rival = await queueRival(locks);
    const calls = Array.from({ length: 200 }, () =>
      locks.withLock('k', ({ token }) => tokens.push(token), barge),
    );
    await first.release();
    await Promise.all([rival.done, ...calls]);
    tokens.push((await locks.acquire('k')).token);
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
    expect(tokens).toHaveLength(202);
    expect(store.requests.length).toBeLessThan(100);
  });

  it.each([20, 3_600_000])('gives the next holder its own ttl after extend(%d)', async (ttl) => {
    const locks = startLocks();
    const first = await locks.acquire('k');
    const rival = await queueRival(locks);
    const extending = locks.withLock('k', (lock) => lock.extend(ttl), barge).catch(() => {});
    const next = locks.withLock('k', () => locks.inspect('k'), barge);
    await first.release();
    await Promise.all([rival.done, extending]);
    const [{ timeLeft }] = (await next).holders;
    expect(timeLeft).toBeGreaterThan(20_000);
    expect(timeLeft).toBeLessThanOrEqual(30_000);
  });

  it('asks for no span of tokens from a store that cannot reserve one', async () => {
    const store = faultyStore({ tokenSpans: false });
    const spans = new Set();
    store.faults.acquire = (send, claim) => (spans.add(claim.tokenSpan), send());
    const locks = startLocks({ store });
    const first = await locks.acquire('k');
    await queueRival(locks);
    const calls = [1, 2, 3].map(() => locks.withLock('k', () => 1, barge));
    await first.release();
    await Promise.all(calls);
    expect([...spans]).toEqual([1]);
  });

  it('fails every holder that the store does not confirm', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const first = await locks.acquire('k');
    const rival = await queueRival(locks);
    const calls = [1, 2, 3].map((n) => caught(locks.withLock('k', () => n, barge)));
    await first.release();
    await rival.done;
    store.faults.release = (send) => send().then(() => false);
    store.faults.renew = () => Promise.resolve(0);
    const errors = await Promise.all(calls);
    expect(errors.map(({ code }) => code)).toEqual(Array(3).fill('LOCK_LOST'));
  });

  it('leaves the store’s queue when its callers have timed out', async () => {
    const locks = startLocks();
    await locks.acquire('k');
    const call = () => caught(locks.acquire('k', { ...barge, wait: 30 }));
    const calls = [call(), sleep(1).then(call)];
    expect((await Promise.all(calls)).map(({ code }) => code)).toEqual(['LOCK_BUSY', 'LOCK_BUSY']);
    expect((await locks.inspect('k')).waiters).toEqual([]);
  });
});
