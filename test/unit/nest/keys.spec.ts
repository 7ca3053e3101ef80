import { DistributedLock, LockUsageError, bindLocks, currentLock } from 'nestjs-distributed-lock';
import { caught, startLocks } from '../fixtures.js';

class ObjectId {
  toString() {
    return '65a1';
  }
}

function define(options) {
  class Orders {
    tenant = 'acme';

    @DistributedLock(options)
    async process(id, dto = {}, { sku, qty: count = 1, nested: [first] = [] } = {} as any) {
      return currentLock().keys.join('|');
    }
  }
  return Orders;
}

const create = (options) => bindLocks(new (define(options))(), startLocks());

describe('key templates', () => {
  const args = [7, { order: { id: 'A' }, lines: [{ id: 3 }] }, { sku: 'S', qty: 2, nested: ['N'] }];

  it.each([
    ['order:{id}', 'order:7'],
    ['order:<id>', 'order:7'],
    ['order:{ id }', 'order:7'],
    ['{dto.order.id}:{0}', 'A:7'],
    ['{1.lines.0.id}:{dto.lines[0].id}', '3:3'],
    ['{sku}:{qty}:{count}:{first}', 'S:2:2:N'],
    ['{{{id}}}<<x>>', '{7}<x>'],
    ['a->b', 'a->b'],
    [['b:{id}', 'a:{id}', 'b:7'], 'a:7|b:7'],
    [(id) => [`x:${id}`, 'y'], 'x:7|y'],
    [
      function (id) {
        return `${this.tenant}:${id}`;
      },
      'acme:7',
    ],
  ])('renders %p', async (key, expected) => {
    expect(await create({ key }).process(...args)).toBe(expected);
  });

  it.each([
    [0, '0'],
    [false, 'false'],
    [10n ** 20n, '100000000000000000000'],
    ['a:{b} ', 'a:{b} '],
    [new Date(0), '1970-01-01T00:00:00.000Z'],
    [new ObjectId(), '65a1'],
    [Buffer.from([0xff, 0]), 'ff00'],
  ])('puts value %# in as text', async (value, text) => {
    expect(await create({ key: 'k:{id}' }).process(value)).toBe(`k:${text}`);
  });

  it.each(
    [
      undefined,
      null,
      '',
      NaN,
      new Date(NaN),
      [1],
      {},
      Object.create(null),
      new Map(),
      Symbol(),
    ].map((value) => [value]),
  )('refuses the value %p', async (value) => {
    const error = await caught(create({ key: 'k:{id}' }).process(value));
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toContain('{id} in the lock key of Orders.process');
  });

  it('refuses a path that breaks off', async () => {
    const error = await caught(create({ key: '{dto.order.id}' }).process(1, { order: null }));
    expect(error.message).toContain(
      '{dto.order.id} in the lock key of Orders.process is undefined',
    );
  });

  it.each([
    [
      { key: 'k:{orderId}' },
      /Orders\.process.*\{orderId\}.*id = \{0\}, dto = \{1\}, sku = \{2\.sku\}/,
    ],
    [{ key: 'k:{id' }, 'unmatched "{"'],
    [{ key: 'k:{}' }, 'names no parameter'],
    [{ key: '' }, '"key"'],
    [{}, '"key"'],
    [{ key: 'k', ttl: 'long' }, /Orders\.process.*"ttl"/],
    [{ key: 'k', signal: AbortSignal.abort() }, '"signal"'],
    [{ key: 'k', shards: 2, shardBy: 'id' }, '"shardBy"'],
  ])('refuses %j when the class is defined', (options, cause) => {
    expect(() => define(options)).toThrow(cause);
  });

  it.each(['{id}', (id) => id])('shards by %p', async (shardBy) => {
    expect(await create({ key: 'stock', shards: 1000, shardBy }).process(123456789)).toBe(
      'stock:262',
    );
  });

  it.each([
    [{ key: 'order:{id}' }, 'order:{id}'],
    [{ key: () => 'order:1' }, 'Orders.process'],
    [{ key: 'order:{id}', name: 'checkout' }, 'checkout'],
  ])('labels %j as %s', async (options, label) => {
    const locks = startLocks();
    const labels = [];
    locks.events.on('attempt', (call) => labels.push(call.label));
    await bindLocks(new (define(options))(), locks).process(1);
    expect(labels).toEqual([label]);
  });

  it('gives onBusy the instance and the arguments', async () => {
    const locks = startLocks();
    await locks.acquire('k');
    const Orders = define({
      key: 'k',
      wait: 0,
      onBusy(id) {
        return `${this.tenant} ${id}`;
      },
    });
    expect(await bindLocks(new Orders(), locks).process(7)).toBe('acme 7');
  });
});
