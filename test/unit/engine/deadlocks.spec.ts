import { from, lastValueFrom } from 'rxjs';
import { DistributedLock, bindLocks } from 'nestjs-distributed-lock';
import { caught, faultyStore, startLocks } from '../fixtures.js';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());
const advance = (ms) => jest.advanceTimersByTimeAsync(ms);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const read = { mode: 'read' };

/** Starts the calls, and gives how each has ended after `ms`. */
async function outcomesAfter(ms, calls) {
  const outcomes = calls.map(() => 'waiting');
  calls.forEach((call, n) =>
    call.then(
      () => (outcomes[n] = 'ran'),
      (error) => (outcomes[n] = error.reason ?? error.message),
    ),
  );
  await advance(ms);
  return [...outcomes].sort();
}

const nest = (locks, [first, firstOptions]: any[], [second, secondOptions]: any[]) =>
  locks.withLock(
    first,
    () => pause(5).then(() => locks.withLock(second, () => 1, secondOptions)),
    firstOptions,
  );

describe('a deadlock', () => {
  it('within an app costs one call, in under 100 ms, and names the labels', async () => {
    const locks = startLocks();
    const reasons = [];
    locks.events.on('failed', (_call, _waited, reason) => reasons.push(reason));
    const calls = [nest(locks, ['order:1'], ['stock:7']), nest(locks, ['stock:7'], ['order:1'])];
    expect(await outcomesAfter(90, calls)).toEqual(['deadlock', 'ran']);
    const { message } = await caught(Promise.all(calls));
    expect([/"order:\{id\}"/, /"stock:\{id\}"/, /1|7/].map((text) => text.test(message))).toEqual([
      true,
      true,
      false,
    ]);
    expect(reasons).toEqual(['deadlock']);
  });

  it('through five processes costs one call, within a second', async () => {
    const store = faultyStore();
    const calls = [0, 1, 2, 3, 4].map((n) =>
      nest(startLocks({ store }), [`k${n}`], [`k${(n + 1) % 5}`]),
    );
    expect(await outcomesAfter(1000, calls)).toEqual(['deadlock', 'ran', 'ran', 'ran', 'ran']);
  });

  it('is found between scopes, and across stores', async () => {
    const locks = startLocks({ stores: { other: faultyStore() } });
    const [a, b] = [
      () => locks.withLock('a', () => pause(5)),
      () => locks.withLock('b', () => pause(5), { store: 'other' }),
    ];
    const calls = [locks.scope(() => a().then(b)), locks.scope(() => b().then(a))];
    expect(await outcomesAfter(90, calls)).toEqual(['deadlock', 'ran']);
  });

  it('is found between scopes that ask for their keys side by side', async () => {
    const store = faultyStore();
    const [one, other] = [startLocks({ store }), startLocks({ store })];
    const take = (locks, key, delay) => pause(delay).then(() => locks.withLock(key, () => 1));
    // The first scope holds nothing yet when it starts to wait for `b`.
    const calls = [
      one.scope(() => Promise.all([take(one, 'b', 10), take(one, 'a', 20)])),
      other.scope(() => Promise.all([take(other, 'b', 1), take(other, 'a', 30)])),
    ];
    expect(await outcomesAfter(1000, calls)).toEqual(['deadlock', 'ran']);
  });

  it("is found through a sibling's turn on a semaphore", async () => {
    const locks = startLocks();
    const semaphore = ['s', { permits: 3 }];
    const siblings = () =>
      Promise.all([nest(locks, semaphore, ['k']), nest(locks, ['k'], semaphore)]);
    const call = locks.withLock('s', siblings, { permits: 3 });
    expect(await outcomesAfter(90, [call])).toEqual(['deadlock']);
  });

  it('is found after the store has lost what the holders published', async () => {
    const store = faultyStore();
    store.faults.annotate = async () => undefined;
    const calls = [
      nest(startLocks({ store }), ['a'], ['b']),
      nest(startLocks({ store }), ['b'], ['a']),
    ];
    expect(await outcomesAfter(1000, calls)).toEqual(['waiting', 'waiting']);
    store.faults = {};
    expect(await outcomesAfter(3000, calls)).toEqual(['deadlock', 'ran']);
  });

  it('is found through a call with several keys', async () => {
    const locks = startLocks();
    const calls = [nest(locks, ['b'], ['a']), locks.withLock(['a', 'b'], () => 1)];
    expect(await outcomesAfter(90, calls)).toEqual(['deadlock', 'ran']);
  });

  it('is found where a reader queues behind a writer that holds nothing', async () => {
    const locks = startLocks();
    const calls = [
      nest(locks, ['x', read], ['y']),
      nest(locks, ['y'], ['x', read]),
      locks.withLock('x', () => 1),
    ];
    expect(await outcomesAfter(90, calls)).toEqual(['deadlock', 'ran', 'ran']);
  });

  it('is found where a holder waits for its turn behind a blocked sibling', async () => {
    const locks = startLocks();
    let calls;
    const outer = locks.withLock('a', () => {
      calls = [nest(locks, ['b'], ['a']), nest(locks, ['a'], ['b'])];
      return Promise.allSettled(calls);
    });
    await advance(1);
    expect(await outcomesAfter(90, calls)).toEqual(['deadlock', 'ran']);
    await outer;
  });

  it('of many readers against one writer costs only the writer', async () => {
    const locks = startLocks();
    const readers = [1, 2, 3].map(() => nest(locks, ['x', read], ['y']));
    expect(await outcomesAfter(90, [...readers, nest(locks, ['y'], ['x'])])).toEqual([
      'deadlock',
      'ran',
      'ran',
      'ran',
    ]);
  });

  it('spares a call that only waits for the cycle', async () => {
    const locks = startLocks();
    const cycle = [nest(locks, ['a'], ['b']), nest(locks, ['b'], ['a'])];
    const bystander = nest(locks, ['c'], ['a']);
    expect(await outcomesAfter(90, cycle)).toEqual(['deadlock', 'ran']);
    expect(await bystander).toBe(1);
  });
});

describe('a nested call', () => {
  const ignore = () => undefined;
  const later = (work) => () => pause(5).then(work);

  /** One call holds `a` and makes a call for `b` as `use` says. Its rival nests the other way. */
  function opposite(use, { rivalLocks = undefined, locks = startLocks() } = {}) {
    const work = jest.fn();
    const holder = locks.withLock(
      'a',
      later(() => use(() => locks.withLock('b', work))),
    );
    return { work, calls: [holder, nest(rivalLocks ?? locks, ['b'], ['a'])] };
  }

  it.each([
    ['dropped', (call) => void call()],
    ['only caught', (call) => void call().catch(ignore)],
    ['only cleaned up after', (call) => void call().finally(ignore).catch(ignore)],
    ['only followed up', (call) => void call().then(ignore).catch(ignore)],
  ])('that is %s closes no cycle, in an app or between two', async (_, start) => {
    for (const isApart of [false, true]) {
      const store = faultyStore();
      const { work, calls } = opposite((call) => (start(call), pause(1500)), {
        locks: startLocks({ store }),
        rivalLocks: isApart ? startLocks({ store }) : undefined,
      });
      expect(await outcomesAfter(1600, calls)).toEqual(['ran', 'ran']);
      expect(work).toHaveBeenCalledTimes(1);
    }
  });

  it.each([
    ['with await', async (call) => void (await call())],
    ['through catch', (call) => call().catch((error) => Promise.reject(error))],
    ['through then', (call) => call().then(ignore)],
    ['through finally', (call) => call().finally(ignore)],
    ['through Promise.all', (call) => Promise.all([call()])],
    ['through rxjs', (call) => lastValueFrom(from(call()))],
  ])('that is awaited %s closes one', async (_, use) => {
    expect(await outcomesAfter(90, opposite(use).calls)).toEqual(['deadlock', 'ran']);
  });

  describe.each(['acquire', 'tryAcquire'])('through %s', (method) => {
    it('closes no cycle if it is awaited only after its holder has ended', async () => {
      const locks = startLocks();
      let next;
      const ask = () => ((next = locks[method]('b', { wait: 5000 })), pause(500));
      const calls = [locks.withLock('a', later(ask)), nest(locks, ['b'], ['a'])];
      expect(await outcomesAfter(600, calls)).toEqual(['ran', 'ran']);
      expect((await next).held).toBe(true);
    });

    it('closes one if its holder awaits it', async () => {
      const locks = startLocks();
      const refusals = jest.fn();
      locks.events.on('failed', (_call, _waited, reason) => refusals(reason));
      const ask = async () => (await locks[method]('b', { wait: 5000 }))?.release();
      await outcomesAfter(90, [locks.withLock('a', later(ask)), nest(locks, ['b'], ['a'])]);
      expect(refusals.mock.calls).toEqual([['deadlock']]);
    });
  });

  it('closes one as soon as it is awaited after all', async () => {
    const { calls } = opposite((call) => {
      const started = call();
      return pause(300).then(() => started);
    });
    expect(await outcomesAfter(300, calls)).toEqual(['waiting', 'waiting']);
    expect(await outcomesAfter(90, calls)).toEqual(['deadlock', 'ran']);
  });

  it('that is a dropped decorated method blocks its own keys only', async () => {
    const locks = startLocks();
    class Audit {
      @DistributedLock({ key: 'c' })
      async record() {
        await locks.withLock('b', ignore);
      }
    }
    const audit = new Audit();
    bindLocks(audit, locks);
    let dropped;
    const { calls } = opposite(() => ((dropped = audit.record()), pause(500)), { locks });
    expect(await outcomesAfter(600, calls)).toEqual(['ran', 'ran']);
    await dropped;
  });

  it('that is dropped closes a cycle for a call of its scope that waits behind it', async () => {
    const locks = startLocks();
    const both = () => {
      locks.withLock('b', ignore).catch(ignore);
      return locks.withLock('b', ignore);
    };
    const calls = [
      locks.scope(() => locks.withLock('a', () => pause(5)).then(both)),
      nest(locks, ['b'], ['a']),
    ];
    expect(await outcomesAfter(150, calls)).toEqual(['deadlock', 'ran']);
  });
});

describe('detection', () => {
  it('refuses nobody in a long chain, and shows what each holder waits for', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const last = await locks.acquire('c');
    const calls = [nest(locks, ['a'], ['b']), nest(startLocks({ store }), ['b'], ['c'])];
    expect(await outcomesAfter(3000, calls)).toEqual(['waiting', 'waiting']);
    expect((await locks.inspect('a')).holders).toEqual([
      expect.objectContaining({ waitingFor: ['b'] }),
    ]);
    await last.release();
    expect(await outcomesAfter(10, calls)).toEqual(['ran', 'ran']);
  });

  it('does not trust a cycle that only readings from different times show', async () => {
    const store = faultyStore();
    const [locks, other] = [startLocks({ store }), startLocks({ store })];
    // The other process waits for "a" while it holds "b", and gives up.
    const holder = locks.withLock('a', () => pause(1000).then(() => locks.withLock('b', () => 1)));
    const rival = other.withLock('b', () =>
      caught(other.withLock('a', () => 1, { wait: 600 })).then(() => pause(2000)),
    );
    await advance(500);
    const [connection] = [store.inner.connect({ ...store.contexts[0], session: 'observer0000' })];
    const stale = { a: await connection.inspect('a'), b: await connection.inspect('b') };
    let staleReads = 2;
    store.faults.inspect = async (send, key) => {
      const state = await send();
      if (performance.now() < 1000 || staleReads-- <= 0) return state;
      return key === 'b'
        ? { ...state, holders: stale.b.holders }
        : { ...state, waiters: stale.a.waiters };
    };
    expect(await outcomesAfter(3000, [holder, rival])).toEqual(['ran', 'ran']);
    expect(staleReads).toBeLessThan(0);
    await connection.close();
  });

  it.each([5, 600])('leaves no timer after a wait of %d ms and the close', async (ms) => {
    const locks = startLocks();
    const calls = [locks.withLock('b', () => pause(5 + ms)), nest(locks, ['a'], ['b'])];
    expect(await outcomesAfter(6 + ms, calls)).toEqual(['ran', 'ran']);
    await locks.close();
    expect(jest.getTimerCount()).toBe(0);
  });

  it('costs no request for calls that hold nothing or wait only briefly', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const calls = [
      locks.withLock('a', () => pause(2000)),
      locks.withLock('a', () => 1),
      locks.withLock('b', () => pause(100)),
      nest(locks, ['c'], ['b']),
    ];
    expect(await outcomesAfter(2100, calls)).toEqual(Array(4).fill('ran'));
    expect(new Set(store.requests)).toEqual(new Set(['acquire', 'release']));
  });
});
