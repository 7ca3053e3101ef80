import { getEventListeners } from 'node:events';
import { DistributedLock, bindLocks, currentLock } from 'nestjs-distributed-lock';
import { lastValueFrom, of } from 'rxjs';
import { until } from '../../support/until.js';
import { caught, faultyStore, startLocks } from '../fixtures.js';

let locks;
beforeEach(() => (locks = startLocks()));

function define(options) {
  class Orders {
    region = 'eu';

    @DistributedLock({ key: 'order:{id}', ...options })
    pay(id, extra?, work: () => unknown = () => 'paid'): any {
      return options.observable ? of(work()) : Promise.resolve(work());
    }
  }
  return Orders;
}

/** Gives the method as a function that returns a promise, whichever kind it is. */
function locked(options) {
  const orders = bindLocks(new (define(options))(), locks);
  const pay = orders.pay.bind(orders);
  return options.observable ? (...args) => lastValueFrom(pay(...args)) : pay;
}

const waiters = async () => (await locks.inspect('order:1')).waiters;

describe.each([false, true])('with observable: %s,', (observable) => {
  it('signal cancels the wait', async () => {
    await locks.acquire('order:1');
    const controller = new AbortController();
    const outcome = caught(
      locked({ observable, signal: (id, signal) => signal })(1, controller.signal),
    );
    await until(async () => (await waiters()).length === 1);
    controller.abort('gone');
    expect(await outcome).toBe('gone');
    await until(async () => (await waiters()).length === 0);
  });

  it('calls that share a signal add nothing to it for each call', async () => {
    const { signal } = new AbortController();
    const pay = locked({ observable, signal: () => signal, wait: '30s' });
    const holder = await locks.acquire('order:1');
    const calls = Array.from({ length: 50 }, () => pay(1));
    await until(async () => (await waiters()).length > 0);
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    await holder.release();
    await Promise.all(calls);
    expect(getEventListeners(signal, 'abort')).toHaveLength(0);
  });

  it('when skips the lock and its key only for false', async () => {
    await locks.acquire('order:1');
    const pay = locked({ observable, wait: 0, when: (id, answer) => answer });
    expect([await pay(1, false), await pay(undefined, false)]).toEqual(['paid', 'paid']);
    for (const answer of [true, undefined, null, 0]) {
      expect((await caught(pay(1, answer))).code).toBe('LOCK_BUSY');
    }
  });

  it.each([
    [{ when: async () => false }, '"when" must give a boolean, but gave a promise'],
    [{ signal: () => 'secret' }, 'AbortSignal or undefined, but gave a value of type string'],
    [{ note: () => 'x'.repeat(257) }, 'up to 256 bytes'],
  ])('the call fails for the result of %p', async (options, cause) => {
    const work = jest.fn();
    const { message } = await caught(locked({ observable, ...options })(1, undefined, work));
    expect(message).toContain('@DistributedLock on Orders.pay');
    expect(message).toContain(cause);
    expect(work).not.toHaveBeenCalled();
  });
});

it('takes no signal where the function gives none', async () => {
  expect(await locked({ signal: (id, signal) => signal })(1)).toBe('paid');
});

it.each([
  ['as {id} is', 'as {id} is'],
  [() => undefined, undefined],
  [
    function (id, user) {
      return `${user} in ${this.region}`;
    },
    'u7 in eu',
  ],
])('shows the note of %p', async (note, shown) => {
  const { holders } = await locked({ note })(1, 'u7', () => locks.inspect('order:1'));
  expect(holders.map((holder) => holder.note)).toEqual([shown]);
});

it('takes as many permits as its weight', async () => {
  const tryOne = () => locks.detach(() => locks.tryAcquire('order:1', { permits: 3 }));
  const work = async () => [(await tryOne()) !== null, (await tryOne()) !== null];
  expect(await locked({ permits: 3, weight: 2 })(1, undefined, work)).toEqual([true, false]);
});

it('puts a namespace before the key, and not before the label', async () => {
  locks = startLocks({ defaults: { namespace: 'shop' } });
  const labels = new Set();
  locks.events.on('attempt', ({ label }) => labels.add(label));
  const keyUnder = (namespace) => locked({ namespace })(1, undefined, () => currentLock().key);
  const keys = await Promise.all([undefined, () => 'acme', false].map(keyUnder));
  expect(keys).toEqual(['shop:order:1', 'acme:order:1', 'order:1']);
  expect([...labels]).toEqual(['order:{id}']);
});

it.each([
  [[{ key: 'prices:{extra}', mode: 'read' }, 'order:{id}'], 'prices:{extra},order:{id}'],
  [(id, list) => [{ key: `prices:${list}`, mode: 'read' }, `order:${id}`], 'Orders.pay'],
])('reads some keys and writes others with %p', async (key, label) => {
  const labels = [];
  locks.events.on('attempt', (call) => labels.push(call.label));
  const modeOf = async (name) => (await locks.inspect(name)).holders[0].mode;
  const modes = () => Promise.all(['prices:eu', 'order:1'].map(modeOf));
  expect([await locked({ key })(1, 'eu', modes), labels]).toEqual([['read', 'write'], [label]]);
});

it.each([
  [{ when: true }, '"when" must be a function'],
  [{ signal: AbortSignal.abort() }, '"signal" must be a function'],
  [{ key: [{ key: 'a', mode: 'shared' }] }, '"mode"'],
  [{ key: [{ key: 'a', mod: 'read' }] }, 'Unknown option "mod"'],
  [{ key: [{ key: 'a:{nothing}' }] }, 'names no parameter'],
  [{ key: [{ mode: 'read' }] }, '{ key, mode }'],
  [{ key: ['a', null] }, '{ key, mode }'],
  [{ permits: 2, weight: 3 }, '"weight"'],
])('refuses %j when the class is defined', (options, cause) => {
  expect(() => define(options)).toThrow(cause);
});

it.each([
  [{ note: 7 }, {}, '"note" must be'],
  [{ note: () => 'n' }, { notes: false }, 'cannot honour "note"'],
  [{ key: [{ key: 'a', mode: 'read' }] }, { readLocks: false }, `cannot honour "mode: 'read'"`],
  [{ key: [{ key: 'a', mode: 'read' }], permits: 2 }, {}, '"permits" cannot be combined'],
])('refuses %j at start-up on a store with %j', (options, capabilities, cause) => {
  locks = startLocks({ store: faultyStore(capabilities) });
  expect(() => locked(options)).toThrow(cause);
});
