import {
  LockLostError,
  LockStoreError,
  LockUsageError,
  currentLock,
} from 'nestjs-distributed-lock';
import { caught, faultyStore, gate, sleep, startLocks } from '../fixtures.js';

const minute = { ttl: '1m' };

describe('a ticket', () => {
  it('ends its call with neither a release nor a loss', async () => {
    const locks = startLocks();
    const events = [];
    for (const name of ['acquired', 'released', 'lost'])
      locks.events.on(name, () => events.push(name));
    const ticket = await locks.withLock('doc:1', () => currentLock().transfer(minute));
    expect(ticket).toMatch(/^[\w.-]+$/);
    expect(await locks.tryAcquire('doc:1')).toBeNull();
    await (await locks.adopt(ticket, { note: 'saving' })).release();
    expect(events).toEqual(['acquired', 'released', 'acquired', 'released']);
    expect(await locks.tryAcquire('doc:1')).not.toBeNull();
  });

  it('leaves a scope, whose later calls no longer enter the key', async () => {
    const locks = startLocks();
    const ticket = await locks.scope(async () => {
      const issued = await locks.withLock('k', (lock) => lock.transfer(minute));
      expect(await locks.tryAcquire('k')).toBeNull();
      return issued;
    });
    expect((await locks.adopt(ticket)).held).toBe(true);
  });

  it('names its store, keys and modes, whatever the adopter’s defaults', async () => {
    const stores = { other: faultyStore() };
    const locks = startLocks({ stores, defaults: { namespace: 'acme' } });
    const lock = await locks.acquire([{ key: 'a', mode: 'read' }, 'b'], { store: 'other' });
    const adopter = startLocks({
      stores,
      defaults: { namespace: () => undefined, holdAtLeast: '1m' },
    });
    const adopted = await adopter.adopt(await lock.transfer(minute));
    expect(adopted.keys).toEqual(['acme:a', 'acme:b']);
    expect(await locks.tryAcquire('a', { store: 'other', mode: 'read' })).not.toBeNull();
    await adopted.release();
    expect(await locks.tryAcquire('b', { store: 'other' })).not.toBeNull();
  });

  it('fits nothing once it is altered, and stays good', async () => {
    const locks = startLocks();
    const [mine, theirs] = [
      await (await locks.acquire('a')).transfer(minute),
      await (await locks.acquire('b')).transfer(minute),
    ];
    const [body, secret] = mine.split('.');
    const terms = JSON.parse(Buffer.from(body, 'base64url').toString());
    const forge = (change) =>
      `${Buffer.from(JSON.stringify({ ...terms, ...change })).toString('base64url')}.${secret}`;
    const altered = [
      ...['', 'nonsense', body, `${mine}x`, `${theirs.split('.')[0]}.${secret}`],
      ...[{ store: 'none' }, { keys: [] }, { keys: 7 }, { permits: 2 }, { weight: -1 }].map(forge),
    ];
    for (const ticket of altered)
      expect(await caught(locks.adopt(ticket))).toBeInstanceOf(LockLostError);
    expect(await caught(locks.adopt(undefined))).toBeInstanceOf(LockUsageError);
    expect([(await locks.adopt(mine)).key, (await locks.adopt(theirs)).key]).toEqual(['a', 'b']);
  });

  it('gives no label to metrics and logs, since anyone can write one', async () => {
    const locks = startLocks();
    const issue = async () =>
      (await locks.acquire('doc:1', { namespace: 'acme' })).transfer(minute);
    const labels = [];
    const first = await issue();
    locks.events.on('attempt', ({ label }) => labels.push(label));
    await (await locks.adopt(first)).release();
    await locks.adopt(await issue(), { name: 'save' });
    expect(labels).toEqual(['adopt', 'doc:{id}', 'save']);
  });

  it('is refused, with the lock kept, where others rely on the lock or the options are bad', async () => {
    const locks = startLocks();
    await locks.withLock('k', async (outer) => {
      const refusals = [
        await caught(outer.transfer({})),
        await locks.withLock('k', (inner) => caught(inner.transfer(minute))),
        await locks.withLock('k', () => caught(outer.transfer(minute))),
      ];
      expect(refusals.map(({ message }) => message)).toEqual([
        expect.stringContaining('"ttl"'),
        expect.stringContaining('re-enters'),
        expect.stringContaining('still using'),
      ]);
      expect(outer.held).toBe(true);
    });
  });

  it('is not issued for a lost lock', async () => {
    const locks = startLocks();
    const lock = await locks.acquire('k');
    await locks.forceRelease('k');
    expect(await caught(lock.transfer(minute))).toBeInstanceOf(LockLostError);
  });

  it('frees the key when the store fails to take the transfer', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const lock = await locks.acquire('k');
    store.fail('transfer');
    expect(await caught(lock.transfer(minute))).toBeInstanceOf(LockStoreError);
    await sleep(1);
    expect([lock.held, (await locks.inspect('k')).holders]).toEqual([false, []]);
  });

  it('leaves none of its keys taken when one of them was lost', async () => {
    const locks = startLocks();
    const lock = await locks.acquire(['a', 'b']);
    await locks.forceRelease('b');
    expect(await caught(lock.transfer(minute))).toBeInstanceOf(LockLostError);
    expect((await locks.inspect('a')).holders).toEqual([]);
  });

  const takenKeys = async (locks) => {
    const keys = [];
    for await (const { key } of locks.list()) keys.push(key);
    return keys.sort();
  };

  it.each(['a', 'b', 'c'])('frees all its keys when adopt finds that %s is gone', async (gone) => {
    const locks = startLocks();
    const lock = await locks.acquire(['a', { key: 'b', mode: 'read' }, 'c']);
    const ticket = await lock.transfer(minute);
    await locks.forceRelease(gone);
    expect(await caught(locks.adopt(ticket))).toBeInstanceOf(LockLostError);
    expect(await takenKeys(locks)).toEqual([]);
  });

  it.each([
    ['stays good', 'a', ['a', 'b', 'c']],
    ['frees all its keys', 'b', []],
  ])('%s when the store fails to adopt %s', async (_, failing, left) => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const ticket = await (await locks.acquire(['a', 'b', 'c'])).transfer(minute);
    store.faults.adopt = (send, { key }) =>
      key === failing ? ((store.faults = {}), Promise.reject(new Error('cut'))) : send();
    expect(await caught(locks.adopt(ticket))).toBeInstanceOf(LockStoreError);
    await sleep(10);
    expect(await takenKeys(locks)).toEqual(left);
    const again = await locks.adopt(ticket).then(
      ({ keys }) => keys,
      () => [],
    );
    expect(again).toEqual(left);
  });

  it('frees on the next try what an outage kept a failed adopt from freeing', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const ticket = await (await locks.acquire(['a', 'b', 'c'])).transfer(minute);
    store.faults.adopt = (send) => (store.fail('adopt'), send());
    expect(await caught(locks.adopt(ticket))).toBeInstanceOf(LockStoreError);
    await sleep(10);
    store.faults = {};
    expect(await caught(locks.adopt(ticket))).toBeInstanceOf(LockLostError);
    expect(await takenKeys(locks)).toEqual([]);
  });

  it('is not taken from a slow adopter by a second one', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const ticket = await (await locks.acquire(['a', 'b'])).transfer(minute);
    const second = gate();
    store.faults.adopt = (send, { key }) => {
      if (key === 'a') return send();
      store.faults = {};
      second.open(caught(locks.adopt(ticket)));
      return second.opened.then(send);
    };
    expect((await locks.adopt(ticket)).held).toBe(true);
    expect(await second.opened).toBeInstanceOf(LockLostError);
  });

  it('takes four requests from the first grant to the last release', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    await (await locks.adopt(await (await locks.acquire('k')).transfer(minute))).release();
    expect(store.requests).toEqual(['acquire', 'transfer', 'adopt', 'release']);
  });

  it('frees the key when only the reply to the transfer is lost', async () => {
    const store = faultyStore();
    const locks = startLocks({ store });
    const lock = await locks.acquire('k');
    store.faults.transfer = (send) => send().then(() => Promise.reject(new Error('cut')));
    expect(await caught(lock.transfer(minute))).toBeInstanceOf(LockStoreError);
    expect((await locks.acquire('k')).held).toBe(true);
  });

  it('is still issued while the app closes', async () => {
    const store = faultyStore();
    const locks = startLocks({ store, shutdownTimeout: '5s' });
    const lock = await locks.acquire('k');
    store.faults.transfer = (send) => sleep(50).then(send);
    const [ticket] = await Promise.all([lock.transfer(minute), locks.close()]);
    expect((await startLocks({ store }).adopt(ticket)).held).toBe(true);
  });

  it('is adopted on the terms of its own store, whatever the default store lacks', async () => {
    const store = faultyStore({ inProcess: false });
    const locks = startLocks({ store, stores: { other: faultyStore() } });
    const lock = await locks.acquire('k', { store: 'other' });
    const adopted = await locks.adopt(await lock.transfer(minute), { renew: 'thread' });
    expect(adopted.held).toBe(true);
  });

  it('is not blamed for an option that its store lacks', async () => {
    const locks = startLocks({ stores: { other: faultyStore({ inProcess: false }) } });
    const ticket = await (await locks.acquire('k', { store: 'other' })).transfer(minute);
    expect(await caught(locks.adopt(ticket, { renew: 'thread' }))).toBeInstanceOf(LockUsageError);
    expect((await locks.adopt(ticket)).held).toBe(true);
  });
});
