import { LockBusyError, LockLostError, LockUsageError, currentLock } from 'nestjs-distributed-lock';
import { keepUntilSettled, throwIfLockLost } from '../../../lib/engine/ownership/scope.js';
import { caught, faultyStore, gate, sleep, startLocks } from '../fixtures.js';

const holders = async (locks, key) => (await locks.inspect(key)).holders.map(({ mode }) => mode);
const tokenOf = (lock) => lock.token;
const read = { mode: 'read' };

describe('a scope', () => {
  it('keeps read and write locks until it settles, but not semaphores or handles', async () => {
    const locks = startLocks();
    const held = () => Promise.all(['w', 'r', 's', 'h', 'd'].map((key) => holders(locks, key)));
    const result = await locks.scope(async () => {
      expect(await locks.withLock('w', () => 1)).toBe(1);
      await caught(locks.withLock('r', () => Promise.reject(new Error('own')), read));
      await locks.withLock('s', () => 1, { permits: 2 });
      await (await locks.acquire('h')).release();
      await locks.detach(() => locks.withLock('d', () => 1));
      expect(() => currentLock()).toThrow(LockUsageError);
      return held();
    });
    expect(result).toEqual([['write'], ['read'], [], [], []]);
    expect((await held()).flat()).toEqual([]);
  });

  it('releases when its work throws, and passes the error on', async () => {
    const locks = startLocks();
    const work = () => locks.withLock('k', () => 1).then(() => Promise.reject('own'));
    expect(await caught(locks.scope(work))).toBe('own');
    expect(await holders(locks, 'k')).toEqual([]);
  });

  it('lets later and side-by-side calls take turns on one grant, whatever their wait', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    let inside = 0;
    const work = async ({ token }) => {
      expect(++inside).toBe(1);
      await sleep(2);
      inside--;
      return token;
    };
    const call = () => locks.withLock('k', work, { wait: 0 });
    const tokens = await locks.scope(async () => [
      ...(await Promise.all([call(), call(), call()])),
      await call(),
    ]);
    expect(new Set(tokens).size).toBe(1);
    expect(store.requests).toEqual(['acquire', 'release']);
  });

  it('gives a kept read lock back for a write, once its readers have finished', async () => {
    const locks = startLocks();
    const order = [];
    await locks.scope(async () => {
      const reading = locks.withLock('k', () => sleep(20).then(() => order.push('read')), read);
      await sleep(5);
      await Promise.all([reading, locks.withLock('k', () => order.push('write'))]);
      expect(await holders(locks, 'k')).toEqual(['write']);
    });
    expect(order).toEqual(['read', 'write']);
  });

  it('lets two scopes read and then write one key without a deadlock', async () => {
    const locks = startLocks();
    const update = () =>
      locks.scope(() =>
        locks.scope(async () => {
          await locks.withLock('k', () => sleep(5), read);
          return locks.withLock('k', tokenOf);
        }),
      );
    expect(new Set(await Promise.all([update(), update()])).size).toBe(2);
  });

  it('does not reject for a lost key under which no work ran', async () => {
    const locks = startLocks();
    const blocker = await locks.acquire('b');
    locks.events.on('retry', () => void blocker.release());
    const options = { wait: 200, retry: { attempts: 1, delay: 1 } };
    const scope = locks.scope(() => locks.withLock(['a', 'b'], () => 'done', options));
    await sleep(1);
    expect(await locks.forceRelease('a')).toBe(true);
    expect(await scope).toBe('done');
  });

  it('rejects with the result when a kept lock was lost, even if only the release shows it', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const losses = [];
    locks.events.on('lost', (_, { cause }) => losses.push(cause));
    const evicted = locks.scope(async () => {
      await locks.withLock('k', () => 1);
      throwIfLockLost();
      await locks.forceRelease('k');
      expect(throwIfLockLost).toThrow(LockLostError);
      return 'committed';
    });
    expect(await caught(evicted)).toMatchObject({
      code: 'LOCK_LOST',
      key: 'k',
      result: 'committed',
    });

    store.faults.release = (send) => send().then(() => false);
    expect(await caught(locks.scope(() => locks.withLock('k', () => 1)))).toBeInstanceOf(
      LockLostError,
    );
    expect(losses).toEqual(['revoked', 'revoked']);
  });

  it('releases the locks of a nested scope with the outermost, and counts the whole hold', async () => {
    const locks = startLocks();
    const events = [];
    for (const name of ['attempt', 'acquired', 'released'])
      locks.events.on(name, () => events.push(name));
    await locks.scope(async () => {
      await locks.scope(() => locks.withLock(['a', 'b'], () => 1));
      await locks.withLock('a', () => 1);
      expect([await holders(locks, 'b'), events]).toEqual([['write'], ['attempt', 'acquired']]);
    });
    expect([await holders(locks, 'b'), events.slice(2)]).toEqual([[], ['released']]);
  });

  it.each([
    ['a holder', (locks, work) => locks.withLock('k', work)],
    ['a scope', (locks, work) => locks.scope(work)],
  ])('keeps its turn from a scope beside it in %s', async (_, around) => {
    const locks = startLocks();
    const steps = [];
    const transaction = (name) =>
      locks.scope(async () => {
        await locks.withLock('k', () => steps.push(`${name} writes`));
        await sleep(5);
        steps.push(`${name} commits`);
      });
    await around(locks, () => Promise.all([transaction('a'), transaction('b')]));
    expect(steps).toEqual(['a writes', 'a commits', 'b writes', 'b commits']);
  });

  describe('that gets its turn while another of its calls waits', () => {
    const outcomes = (calls) =>
      Promise.all(calls.map((call) => Promise.race([call.catch(({ code }) => code), sleep(2000)])));

    it('lets that call in behind it', async () => {
      const locks = startLocks();
      const handle = () => locks.acquire('k').then((lock) => lock.release());
      const inner = () => Promise.all([handle(), locks.withLock('k', () => 1)]).then(() => 'ran');
      const outer = () => Promise.all([locks.withLock('k', () => sleep(5)), locks.scope(inner)]);
      expect(await outcomes([locks.scope(outer)])).toEqual([[undefined, 'ran']]);
    });

    it('has a sibling refused that now waits for it in a cycle', async () => {
      const locks = startLocks();
      const take = (key, work = () => 'ran') => locks.withLock(key, work);
      const siblings = () => [
        take('b', () => sleep(1, 'ran')),
        take('a', () => Promise.resolve().then(() => take('b'))),
        locks.scope(() => Promise.all([take('b'), take('a')])),
      ];
      expect(await locks.withLock(['a', 'b'], () => outcomes(siblings()))).toEqual([
        'ran',
        'LOCK_USAGE',
        ['ran', 'ran'],
      ]);
    });
  });

  it('lets its calls re-enter an outer hold for which a stranger of its own waits', async () => {
    const locks = startLocks();
    let stranger;
    const tokens = await locks.withLock('k', (outer) =>
      locks.scope(async () => {
        stranger = locks.withLock('k', tokenOf, { reentrant: false });
        await sleep(1);
        return [outer.token, await locks.withLock('k', tokenOf, { wait: 50 })];
      }),
    );
    expect(tokens[1]).toBe(tokens[0]);
    expect(await stranger).toBeGreaterThan(tokens[0]);
  });

  it('has no part in work that outlives it', async () => {
    const locks = startLocks();
    const blocker = await locks.acquire('waited');
    let late, waiting;
    await locks.scope(() => {
      late = sleep(5).then(() => locks.withLock('late', () => 1));
      waiting = locks.withLock('waited', () => holders(locks, 'waited'));
    });
    await blocker.release();
    expect([await late, await waiting]).toEqual([1, ['write']]);
    expect([await holders(locks, 'late'), await holders(locks, 'waited')]).toEqual([[], []]);
  });

  it('keeps none of the keys of a call that could not get them all', async () => {
    const locks = startLocks();
    await locks.acquire('c');
    await locks.scope(async () => {
      await locks.withLock('a', () => 1);
      const refusal = await caught(locks.withLock(['a', 'b', 'c'], () => 1, { wait: 0 }));
      expect(refusal).toBeInstanceOf(LockBusyError);
      expect([await holders(locks, 'a'), await holders(locks, 'b')]).toEqual([['write'], []]);
    });
  });

  it('is waited for at shutdown, and may take further locks', async () => {
    const locks = startLocks({ shutdownTimeout: '30s' });
    const [holding, closing] = [gate(), gate()];
    const transaction = locks.scope(async () => {
      await locks.withLock('a', holding.open);
      await closing.opened;
      return locks.withLock('b', () => 'done');
    });
    await holding.opened;
    const closed = locks.close();
    await sleep(20).then(closing.open);
    expect(await transaction).toBe('done');
    await closed;
  });

  it('with a marker keeps only the marked calls, of any kind', async () => {
    const locks = startLocks();
    const { engine } = locks;
    const marker = {};
    await keepUntilSettled(marker, async () => {
      const call = engine.createCall(engine.plan('withLock', { permits: 2 }), 'marked');
      call.keptBy = marker;
      await engine.run(call, () => locks.withLock('other', () => 1));
      expect([await holders(locks, 'marked'), await holders(locks, 'other')]).toEqual([
        ['write'],
        [],
      ]);
    });
    expect(await holders(locks, 'marked')).toEqual([]);
  });
});
