import { LockUsageError } from 'nestjs-distributed-lock';
import { until } from '../../support/until.js';
import { caught, faultyStore, gate, sleep, startLocks } from '../fixtures.js';

const tokenOf = (lock) => lock.token;
const isGrowing = (tokens) => tokens.every((token, n) => n === 0 || token > tokens[n - 1]);
const count = (store, name) => store.requests.filter((one) => one === name).length;
const isFree = async (locks, key) => (await locks.inspect(key)).holders.length === 0;

describe('lazyRelease: true', () => {
  it('returns before the store has answered, and only logs a loss that the answer shows', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const { open, opened } = gate();
    const losses = [];
    locks.events.on('lost', (_, { cause }) => losses.push(cause));
    store.faults.release = (send) => opened.then(send).then(() => false);
    expect(await locks.withLock('k', () => 'done', { lazyRelease: true })).toBe('done');
    const next = locks.tryAcquire('k');
    await sleep(5).then(open);
    expect(await next).not.toBeNull();
    expect(losses).toEqual(['revoked']);
  });

  it('still rejects a call whose lease has run out', async () => {
    const options = { lazyRelease: true, maxHold: 10 };
    expect((await caught(startLocks().withLock('k', () => sleep(30), options))).code).toBe(
      'LOCK_LOST',
    );
  });
});

describe('lazyRelease with a duration', () => {
  const kept = { lazyRelease: '5s' };

  it('lets writers enter in turn with few requests, each with a higher token', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const tokens = [];
    for (let n = 0; n < 1000; n++) tokens.push(await locks.withLock('k', tokenOf, kept));
    expect(count(store, 'acquire')).toBeLessThan(10);
    tokens.push(await locks.withLock('k', tokenOf, { wait: 0 }));
    expect(isGrowing(tokens)).toBe(true);
  });

  it.each([
    ['that try once', (locks, write) => write({ wait: 0 })],
    ['in a scope', (locks, write) => locks.scope(() => write())],
  ])('keeps the lease for writers %s too', async (_, call) => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const write = (options?) => locks.withLock('k', tokenOf, { ...kept, ...options });
    const tokens = [];
    for (let n = 0; n < 1000; n++) tokens.push(await call(locks, write));
    expect(count(store, 'acquire')).toBeLessThan(10);
    expect(isGrowing(tokens)).toBe(true);
  });

  it('lets readers enter together on one lease, also with wait: 0 or nested', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const { open, opened } = gate();
    let inside = 0;
    const read = (options?) =>
      locks.withLock('k', () => (++inside === 8 && open(), opened), {
        ...kept,
        mode: 'read',
        ...options,
      });
    await Promise.all(Array.from({ length: 8 }, () => read()));
    await locks.withLock('other', () => read({ wait: 0 }));
    expect(count(store, 'acquire')).toBe(2);
  });

  it('keeps the key from another process for that long, and no longer', async () => {
    jest.useFakeTimers();
    try {
      const store = faultyStore();
      const [locks, other] = [startLocks({ store }), startLocks({ store })];
      await locks.withLock('k', () => 1, { lazyRelease: 50 });
      await jest.advanceTimersByTimeAsync(45);
      await locks.withLock('k', () => 1, { lazyRelease: 50 });
      expect(await other.tryAcquire('k')).toBeNull();
      await jest.advanceTimersByTimeAsync(10);
      expect(await other.tryAcquire('k')).not.toBeNull();
    } finally {
      jest.useRealTimers();
    }
  });

  it('gives way at once to another kind of call in the process', async () => {
    const locks = startLocks({ defaults: { wait: 1000 } });
    await locks.withLock('k', () => 1, { ...kept, mode: 'read' });
    await locks.withLock('k', () => 1, { ...kept, wait: 0 });
    await locks.withLock('k', () => 1, { ...kept, ttl: '10s' });
    expect(await locks.withLock(['j', 'k'], () => 'done')).toBe('done');
  });

  it('does not enter a lease that was taken away', async () => {
    const locks = startLocks();
    const before = await locks.withLock('k', tokenOf, kept);
    await locks.forceRelease('k');
    const rival = await locks.acquire('k', { wait: 0 });
    expect(await locks.tryAcquire('k', kept)).toBeNull();
    await rival.release();
    expect(isGrowing([before, rival.token, await locks.withLock('k', tokenOf, kept)])).toBe(true);
  });

  it('is released at shutdown', async () => {
    const store = faultyStore();
    const locks = startLocks({ store, shutdownTimeout: '30s' });
    await locks.withLock('idle', () => 1, kept);
    const running = locks.withLock('used', () => sleep(20), kept);
    await sleep(1);
    await Promise.all([running, locks.close()]);
    const other = startLocks({ store });
    expect([await isFree(other, 'idle'), await isFree(other, 'used')]).toEqual([true, true]);
  });

  it('is refused for writers where a grant has one token', async () => {
    const locks = startLocks({ store: faultyStore({ tokenSpans: false }) });
    expect(await caught(locks.withLock('k', () => 1, kept))).toBeInstanceOf(LockUsageError);
    expect(await locks.withLock('k', () => 1, { ...kept, mode: 'read' })).toBe(1);
  });
});

describe('a run of waiters', () => {
  /** Four waiters of one process, of which the store names the first three as a run. */
  async function queueFour(work) {
    const store = faultyStore();
    const locks = startLocks({ store });
    const ids = [];
    store.faults.acquire = (send, claim) => {
      ids.push(claim.id);
      return Object.assign(claim, { tokenSpan: 3 }) && send();
    };
    const first = await locks.acquire('k');
    const { listener } = store.contexts[0];
    const { granted } = listener;
    listener.granted = (id, grant, since) =>
      granted(id, { ...grant, run: id === ids[1] ? ids.slice(2, 4) : undefined }, since);
    const calls = [0, 1, 2, 3].map((n) =>
      locks.withLock('k', (lock) => work(lock, n)).catch(({ code }) => code),
    );
    await until(async () => (await locks.inspect('k')).waiters.length === 4);
    await first.release();
    return { locks, results: await Promise.all(calls) };
  }

  it('passes one lease along in order, and leaves nothing', async () => {
    const { locks, results } = await queueFour(tokenOf);
    expect(results.slice(0, 3).map((token) => token - results[0])).toEqual([0, 1, 2]);
    expect(results[3]).toBeGreaterThan(results[2]);
    expect(await locks.inspect('k')).toEqual({ holders: [], waiters: [] });
  });

  it('ends with a holder that extends the lease', async () => {
    const { results } = await queueFour(async (lock, n) => {
      await (n === 0 ? lock.extend(200) : sleep(250));
      return n;
    });
    expect(results).toEqual([0, 1, 2, 3]);
  });
});
