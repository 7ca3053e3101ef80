import { LockLostError, LockStoreError } from 'nestjs-distributed-lock';
import { until } from '../../support/until.js';
import { caught, faultyStore, gate, sleep, startLocks } from '../fixtures.js';

describe('closing', () => {
  it('fails waiters and newcomers, lets holders take further locks, and disconnects last', async () => {
    const store = faultyStore();
    const locks = startLocks({ store, shutdownTimeout: '30s' });
    const { open, opened } = gate();
    const holder = locks.withLock('k', () =>
      opened.then(() => locks.withLock('more', () => 'done')),
    );
    const waiter = caught(locks.acquire('k'));
    await sleep(1);

    const closed = locks.close();
    expect(await waiter).toBeInstanceOf(LockStoreError);
    expect(await caught(locks.acquire('new'))).toBeInstanceOf(LockStoreError);
    await sleep(20);
    expect(store.closed).toBe(0);
    open();
    expect(await holder).toBe('done');
    await closed;
    expect(store.closed).toBe(1);
    expect(await startLocks({ store }).inspect('k')).toEqual({ holders: [], waiters: [] });
  });

  it.each([
    ['leaves a lease to expire', false, 1],
    ['keeps a session open', true, 0],
  ])('aborts overdue work and %s', async (_, sessionBound, closed) => {
    const store = faultyStore({ sessionBound });
    const locks = startLocks({ store, shutdownTimeout: 10 });
    const handle = await locks.acquire('k');
    await locks.close();
    expect([handle.signal.aborted, store.closed]).toEqual([true, closed]);
    expect(store.requests).toEqual(['acquire']);
    expect(await caught(handle.release())).toBeInstanceOf(LockLostError);
    await until(() => store.closed === 1);
  });

  it('does not wait for a handle that has expired unreleased', async () => {
    const locks = startLocks({ shutdownTimeout: Infinity });
    const handle = await locks.acquire('k', { ttl: 50, renew: false });
    await locks.close();
    expect(await caught(handle.release())).toBeInstanceOf(LockLostError);
  });

  it('does not wait for one that was taken inside a holder either', async () => {
    const locks = startLocks({ shutdownTimeout: Infinity });
    const handle = await locks.withLock('k', () => locks.acquire('k'), { ttl: 300, renew: false });
    await locks.close();
    expect(await caught(handle.release())).toBeInstanceOf(LockLostError);
  });

  it('leaves no timer behind, also for a lost handle that nobody has released', async () => {
    jest.useFakeTimers();
    try {
      const locks = startLocks();
      await locks.acquire('k');
      await locks.forceRelease('k');
      await locks.close();
      expect(jest.getTimerCount()).toBe(0);
    } finally {
      jest.useRealTimers();
    }
  });

  it('lets a single try that is under way get its answer', async () => {
    const locks = startLocks({ shutdownTimeout: '30s' });
    const tick = locks.withLock('k', () => sleep(20, 'done'), { wait: 0 });
    await locks.close();
    expect(await Promise.race([tick, 'still running'])).toBe('done');
  });

  it('does not connect for a call that comes too late', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    await locks.close();
    expect(await caught(locks.acquire('k'))).toBeInstanceOf(LockStoreError);
    expect(await caught(locks.inspect('k'))).toBeInstanceOf(LockStoreError);
    expect(store.contexts).toEqual([]);
  });
});

describe('an election', () => {
  it('ends with its app, and hands over', async () => {
    const store = faultyStore();
    const leaving = startLocks({ store, shutdownTimeout: '30s' });
    const first = leaving.elect('leader', () => undefined);
    await until(() => first.isLeader);
    const second = startLocks({ store }).elect('leader', () => undefined);
    await leaving.close();
    expect(first.isLeader).toBe(false);
    await until(() => second.isLeader);
  });

  it('campaigns again after an outage and after its callback threw', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const warnings = [];
    locks.events.on('warning', (_, error) => warnings.push(error));
    locks.events.on('storeError', () => (store.faults = {}));
    store.fail('acquire');
    const lead = jest.fn().mockRejectedValueOnce('crash');
    const election = locks.elect('leader', lead);
    await until(() => lead.mock.calls.length === 2);
    expect([election.isLeader, warnings]).toEqual([true, ['crash']]);
    expect(lead.mock.calls[0][0].signal.aborted).toBe(true);
  });

  it.each([new LockLostError('inner'), new LockStoreError('inner')])(
    'logs %s from its callback, and pauses',
    async (error) => {
      const locks = startLocks();
      const [warnings, starts] = [[], []];
      locks.events.on('warning', (_, cause) => warnings.push(cause));
      locks.elect('leader', () => starts.push(performance.now()) < 3 && Promise.reject(error));
      await until(() => starts.length === 3);
      expect(warnings).toEqual([error, error]);
      expect(starts[1] - starts[0]).toBeGreaterThan(400);
    },
  );

  it('can be stopped by its own callback', async () => {
    const locks = startLocks();
    const { open, opened } = gate();
    const election = locks.elect('leader', () => election.stop().then(open));
    await opened;
    await election.stop();
    expect((await locks.inspect('leader')).holders).toEqual([]);
  });
});
