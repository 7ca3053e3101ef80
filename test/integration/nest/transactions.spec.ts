import { ClsPluginTransactional, Transactional, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterDrizzleOrm } from '@nestjs-cls/transactional-adapter-drizzle-orm';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Global, Inject, Injectable, Module } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Test } from '@nestjs/testing';
import { drizzle } from 'drizzle-orm/node-postgres';
import { ClsModule } from 'nestjs-cls';
import { DistributedLock, LockModule, LockService, memoryStore } from 'nestjs-distributed-lock';
import { Pool } from 'pg';
import { DataSource } from 'typeorm';
import * as typeormTransactional from 'typeorm-transactional';
import { startPostgres } from '../../support/servers/postgres.js';
import { sleep, until } from '../../support/until.js';
import { closeAfterTest, startContext } from './apps.js';

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
  await postgres.query('CREATE TABLE stock (quantity integer NOT NULL)');
  await postgres.query('INSERT INTO stock VALUES (0)');
});
afterAll(() => postgres.stop());
beforeEach(() => postgres.query('UPDATE stock SET quantity = 3'));

const stock = async () => (await postgres.query('SELECT quantity FROM stock'))[0].quantity;
const openTypeorm = () => new DataSource({ type: 'postgres', url: postgres.url }).initialize();

function providing(provider) {
  @Global()
  @Module({ providers: [provider], exports: [provider.provide] })
  class DatabaseModule {}
  return DatabaseModule;
}

function onCls(connection, adapter, query, close, connectionName?: string) {
  const host = () => TransactionHost.getInstance<any>(connectionName);
  return {
    imports: [
      providing({ provide: 'db', useValue: connection }),
      ClsModule.forRoot({ plugins: [new ClsPluginTransactional({ adapter, connectionName })] }),
    ],
    query: (sql) => query(host().tx, sql),
    transact: (work) => host().withTransaction(work),
    close,
  };
}

function onTypeormTransactional(dataSource, imports) {
  return {
    imports,
    query: (sql) => dataSource.query(sql),
    transact: typeormTransactional.runInTransaction,
    close: () => (typeormTransactional.deleteDataSourceByName('default'), dataSource.destroy()),
  };
}

const SET_UPS: [string, () => MethodDecorator, () => Promise<any>][] = [
  [
    'nestjs-cls on TypeORM',
    Transactional,
    async () => {
      const db = await openTypeorm();
      const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: 'db' });
      const query = (manager, sql) => manager.query(sql);
      return onCls(db, adapter, query, () => db.destroy());
    },
  ],
  [
    'a named connection of nestjs-cls on Drizzle',
    () => Transactional('shop'),
    async () => {
      const pool = new Pool({ connectionString: postgres.url });
      const adapter = new TransactionalAdapterDrizzleOrm({ drizzleInstanceToken: 'db' });
      const query = async (tx, sql) => (await tx.execute(sql)).rows;
      return onCls(drizzle(pool), adapter, query, () => pool.end(), 'shop');
    },
  ],
  [
    'typeorm-transactional',
    typeormTransactional.Transactional,
    async () => {
      typeormTransactional.initializeTransactionalContext();
      const db = await openTypeorm();
      const useFactory = () => typeormTransactional.addTransactionalDataSource(db);
      return onTypeormTransactional(db, [providing({ provide: DataSource, useFactory })]);
    },
  ],
];

describe.each(SET_UPS)('a transaction of %s', (_, InTransaction, setUp) => {
  let db, app, locks, shop;

  @Injectable()
  class Shop {
    @InTransaction()
    async checkout(pay: () => unknown = () => sleep(20)) {
      const reserved = await this.reserve();
      await pay();
      return reserved;
    }

    @DistributedLock({ key: 'stock', wait: '30s' })
    reserve() {
      return takeOne();
    }

    @InTransaction()
    async checkoutTwo() {
      return [await this.checkout(), await this.checkout()];
    }

    @DistributedLock({ key: 'stock', ttl: 400, renew: false })
    @InTransaction()
    async lockAbove(pay) {
      await takeOne();
      await pay();
    }

    @InTransaction()
    @DistributedLock({ key: 'stock', ttl: 400, renew: false })
    async lockBelow(pay) {
      await takeOne();
      await pay();
    }
  }

  /** A read and a write that only a lock keeps together. */
  async function takeOne() {
    const [{ quantity }] = await db.query('SELECT quantity FROM stock');
    if (quantity > 0) await db.query(`UPDATE stock SET quantity = ${quantity - 1}`);
    return quantity > 0;
  }

  const holders = async () => (await locks.inspect('stock')).holders.length;

  beforeAll(async () => {
    db = await setUp();
    const lockModule = LockModule.forRoot({ store: memoryStore(), logger: false });
    const imports = [lockModule, ...db.imports];
    app = await Test.createTestingModule({ imports, providers: [Shop] }).compile();
    [locks, shop] = [app.get(LockService), app.get(Shop)];
  });
  afterAll(() => app.close().then(db.close));

  it('sells a stock of 3 to 3 of 8 buyers', async () => {
    const outcomes = await Promise.all(Array.from({ length: 8 }, () => shop.checkout()));
    expect([outcomes.filter(Boolean).length, await stock(), await holders()]).toEqual([3, 0, 0]);
  });

  it('re-enters the lock that it keeps', async () => {
    expect([await shop.checkoutTwo(), await stock(), await holders()]).toEqual([
      [true, true],
      1,
      0,
    ]);
  });

  it('is a scope without the decorator too', async () => {
    expect(await db.transact(() => shop.reserve().then(holders))).toBe(1);
    expect(await holders()).toBe(0);
  });

  it('releases after a rollback, and passes its error on', async () => {
    const declined = new Error('Declined');
    await expect(shop.checkout(() => Promise.reject(declined))).rejects.toBe(declined);
    expect([await stock(), await holders()]).toEqual([3, 0]);
  });

  it('rolls back when a lock that it keeps is lost', async () => {
    let isLost = false;
    const pay = async () => {
      locks.events.on('lost', () => void (isLost = true));
      await locks.forceRelease('stock');
      await until(() => isLost, { timeout: 5000 });
    };
    await expect(shop.checkout(pay)).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect(await stock()).toBe(3);
  });

  it.each(['lockAbove', 'lockBelow'])('rolls back after a stall with %s', async (method) => {
    const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 450);
    await expect(shop[method](stall)).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect(await stock()).toBe(3);
    await until(async () => (await holders()) === 0);
  });
});

describe.each(SET_UPS)(
  'an event that is sent in a transaction of %s',
  (_, InTransaction, setUp) => {
    let db;
    beforeEach(async () => void (db = closeAfterTest(await setUp())));

    async function add(amount: number) {
      const [{ quantity }] = await db.query('SELECT quantity FROM stock');
      await db.query(`UPDATE stock SET quantity = ${quantity + amount}`);
    }

    @Injectable()
    class Handlers {
      @Inject(LockService) locks: LockService;

      @OnEvent('no transaction')
      @DistributedLock({ key: 'stock' })
      plain(then) {
        return add(5).then(then);
      }

      @OnEvent('withLock')
      fromCode(then) {
        return this.locks.withLock('stock', () => add(5).then(then));
      }

      @OnEvent('a transaction below the lock')
      @DistributedLock({ key: 'stock' })
      @InTransaction()
      below(then) {
        return add(5).then(then);
      }

      @OnEvent('a transaction above the lock')
      @InTransaction()
      @DistributedLock({ key: 'stock' })
      above(then) {
        return add(5).then(then);
      }

      @OnEvent('a transaction around two locked calls')
      @InTransaction()
      async around(then) {
        await this.locks.withLock('stock', () => add(2));
        await this.locks.withLock('stock', () => add(3));
        then();
      }

      @OnEvent('no lock')
      @InTransaction()
      unlocked(then) {
        return add(5).then(then);
      }
    }

    const TRANSACTIONAL = [
      'a transaction below the lock',
      'a transaction above the lock',
      'a transaction around two locked calls',
    ];
    const LOCKED = ['no transaction', 'withLock', ...TRANSACTIONAL];

    async function start() {
      const imports = [EventEmitterModule.forRoot(), ...db.imports];
      const { app, locks } = await startContext({ imports, providers: [Handlers] });
      let hasRun = false;
      const send = (event: string, then = () => {}) =>
        app.get(EventEmitter2).emit(event, () => ((hasRun = true), then()));
      const handled = () =>
        until(async () => hasRun && (await locks.inspect('stock')).holders.length === 0);
      return { locks, send, handled };
    }

    const decline = () => {
      throw new Error('Declined');
    };

    it.each(LOCKED)(
      'is handled after the commit if it needs the same key, with %s',
      async (event) => {
        const { locks, send, handled } = await start();
        await db.transact(() => locks.withLock('stock', () => (send(event), add(-1))));
        await handled();
        expect(await stock()).toBe(7);
      },
    );

    it.each(LOCKED)('has committed by the time that it releases, with %s', async (event) => {
      const { send, handled } = await start();
      expect(await db.transact(() => (send(event), handled().then(stock)))).toBe(8);
    });

    it.each(TRANSACTIONAL)('rolls back as a whole, with %s', async (event) => {
      const { locks, send, handled } = await start();
      await db.transact(() => locks.withLock('stock', () => (send(event, decline), add(-1))));
      await handled();
      expect(await stock()).toBe(2);
    });

    it('still joins that transaction if it takes no lock', async () => {
      const { send, handled } = await start();
      const sent = db.transact(() => (send('no lock'), handled().then(decline)));
      await expect(sent).rejects.toThrow('Declined');
      expect(await stock()).toBe(3);
    });
  },
);

it('leaves the transactions of another DataSource as they are', async () => {
  const [marked, plain] = [await openTypeorm(), await openTypeorm()];
  typeormTransactional.initializeTransactionalContext();
  typeormTransactional.addTransactionalDataSource({ name: 'marked', dataSource: marked });
  const app = await Test.createTestingModule({
    imports: [LockModule.forRoot({ store: memoryStore() })],
    providers: [{ provide: DataSource, useValue: marked }],
  }).compile();
  const locks = app.get(LockService);
  const holdersAtCommit = (dataSource) =>
    dataSource.transaction('SERIALIZABLE', async () => {
      await locks.withLock('k', () => {});
      return (await locks.inspect('k')).holders.length;
    });
  try {
    expect([await holdersAtCommit(marked), await holdersAtCommit(plain)]).toEqual([1, 0]);
  } finally {
    await Promise.all([app.close(), marked.destroy(), plain.destroy()]);
  }
});
