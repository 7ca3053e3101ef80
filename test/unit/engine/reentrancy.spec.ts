import { LockBusyError, LockLostError, LockUsageError, currentLock } from 'nestjs-distributed-lock';
import { caught, faultyStore, gate, sleep, startLocks } from '../fixtures.js';

/** Counts how many run at once. */
function crowd() {
  let inside = 0;
  const meter = {
    peak: 0,
    async visit() {
      meter.peak = Math.max(meter.peak, ++inside);
      await sleep(3);
      inside--;
    },
  };
  return meter;
}

describe('reentrancy', () => {
  it('enters a held key with no store request and the same token', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    await locks.withLock('k', async (outer) => {
      await sleep(1);
      const token = await locks.withLock('k', () => locks.withLock('k', () => currentLock().token));
      expect(token).toBe(outer.token);
      expect(store.requests).toEqual(['acquire']);
    });
    expect(store.requests).toEqual(['acquire', 'release']);
  });

  it('keeps the outer lease when the nested call asks for another', async () => {
    const locks = startLocks();
    const nested = () => locks.withLock('k', () => sleep(60, 'done'), { ttl: 10, maxHold: 10 });
    expect(await locks.withLock('k', nested)).toBe('done');
  });

  it('keeps unrelated calls, other apps and other stores out', async () => {
    const store = faultyStore();
    const [locks, other] = [startLocks({ store, stores: { same: store } }), startLocks({ store })];
    await locks.withLock('k', async () => {
      expect(await locks.detach(() => locks.tryAcquire('k'))).toBeNull();
      expect(await other.tryAcquire('k')).toBeNull();
      expect(await locks.tryAcquire('k', { store: 'same' })).toBeNull();
    });
  });

  it.each([
    ['writers in a write', {}, {}, 1],
    ['readers in a write', {}, { mode: 'read' }, 5],
    ['readers in a read', { mode: 'read' }, { mode: 'read' }, 5],
    ['semaphore holders in a write', {}, { permits: 2 }, 2],
    ['semaphore holders in one permit', { permits: 2 }, { permits: 2 }, 1],
  ])('lets %s take turns, exempt from wait and onBusy', async (_, outer, inner, peak) => {
    const locks = startLocks();
    const meter = crowd();
    const nested = () =>
      locks.withLock('k', () => meter.visit().then(() => 'ran'), {
        ...inner,
        wait: 0,
        onBusy: 'skip',
      });
    const results = await locks.withLock(
      'k',
      () => Promise.all([1, 2, 3, 4, 5].map(nested)),
      outer,
    );
    expect(results).toEqual(Array(5).fill('ran'));
    expect(meter.peak).toBe(peak);
  });

  it('reports a cycle among side-by-side calls instead of hanging', async () => {
    const locks = startLocks();
    const cross = (first, second) =>
      locks.withLock(first, () => sleep(5).then(() => locks.withLock(second, () => 'ran')));
    const outcomes = await locks.withLock(['a', 'b', 'c'], () =>
      Promise.allSettled([cross('a', 'b'), cross('b', 'c'), cross('c', 'a')]),
    );
    expect(outcomes.map(({ value }) => value).sort()).toEqual(['ran', 'ran', undefined]);
    expect(outcomes.find(({ reason }) => reason).reason).toBeInstanceOf(LockUsageError);
  });

  it('makes work that outlives its holder acquire anew', async () => {
    const locks = startLocks();
    let late;
    const token = await locks.withLock('k', (lock) => {
      late = sleep(5).then(() => {
        expect(() => currentLock()).toThrow(LockUsageError);
        return locks.withLock('k', ({ token }) => token);
      });
      return lock.token;
    });
    expect(await late).toBeGreaterThan(token);
  });

  it('keeps the key until an unawaited nested call has ended', async () => {
    const locks = startLocks();
    const { open, opened } = gate();
    let nested;
    await locks.withLock('k', () => {
      nested = locks.withLock('k', () => opened.then(() => locks.withLock('k', () => 'deep')));
    });
    expect(await locks.tryAcquire('k')).toBeNull();
    open();
    expect(await nested).toBe('deep');
    expect(await locks.tryAcquire('k')).not.toBeNull();
  });

  it.each([
    [{ mode: 'read' }, {}],
    [{ mode: 'read' }, { permits: 2 }],
    [{ permits: 2 }, {}],
    [{ permits: 2 }, { permits: 3 }],
    [{ permits: 2 }, { mode: 'read' }],
  ])('refuses, inside %j, the stronger %j', async (outer, inner) => {
    const locks = startLocks();
    const work = jest.fn();
    const error = await caught(locks.withLock('k', () => locks.withLock('k', work, inner), outer));
    expect(error).toBeInstanceOf(LockUsageError);
    expect(work).not.toHaveBeenCalled();
  });

  it('does not run a nested call on a lost lock', async () => {
    const locks = startLocks();
    const work = jest.fn();
    const outer = locks.withLock('k', async () => {
      await locks.forceRelease('k');
      return caught(locks.withLock('k', work));
    });
    expect((await caught(outer)).result).toBeInstanceOf(LockLostError);
    expect(work).not.toHaveBeenCalled();
  });

  it('aborts the signals of nested calls on a loss, with listeners owning no lock', async () => {
    const locks = startLocks();
    let inListener;
    const nested = (lock) => {
      lock.signal.addEventListener('abort', () => (inListener = locks.tryAcquire('other')));
      return locks.forceRelease('k');
    };
    await locks.withLock('other', async () => {
      const error = await caught(locks.withLock('k', () => locks.withLock('k', nested)));
      expect(error).toBeInstanceOf(LockLostError);
      expect(await inListener).toBeNull();
    });
  });

  it('re-enters an acquired lock only inside run, and says so', async () => {
    const locks = startLocks();
    const handle = await locks.acquire('k');
    expect((await caught(locks.acquire('k', { wait: 0 }))).message).toContain('handle.run()');
    expect(await handle.run(() => locks.withLock('k', ({ token }) => token))).toBe(handle.token);
    await handle.release();
    await handle.release();
    expect(await caught(handle.run(() => 1))).toBeInstanceOf(LockUsageError);
  });

  it('bounds a turn behind a handle that the caller itself may hold', async () => {
    const locks = startLocks();
    await locks.withLock('k', async () => {
      const handle = await locks.acquire('k');
      const error = await caught(locks.withLock('k', () => 1, { wait: 10 }));
      expect(error).toBeInstanceOf(LockBusyError);
      await handle.release();
    });
  });

  it('cancels a turn, and serves the next', async () => {
    const locks = startLocks();
    const controller = new AbortController();
    await locks.withLock('k', async () => {
      const first = locks.withLock('k', () => sleep(10));
      const cancelled = caught(locks.withLock('k', () => 2, { signal: controller.signal }));
      const third = locks.withLock('k', () => 3);
      controller.abort('enough');
      expect(await Promise.all([first, cancelled, third])).toEqual([undefined, 'enough', 3]);
    });
  });

  it('finds the innermost lock, or the one on a key', async () => {
    const locks = startLocks();
    await locks.withLock('a', () =>
      locks.withLock('b', () => {
        expect([currentLock().key, currentLock('a').key]).toEqual(['b', 'a']);
        expect(() => currentLock('c')).toThrow(LockUsageError);
      }),
    );
  });
});
