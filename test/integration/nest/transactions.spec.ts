import { ClsPluginTransactional, Transactional, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterDrizzleOrm } from '@nestjs-cls/transactional-adapter-drizzle-orm';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Global, Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { drizzle } from 'drizzle-orm/node-postgres';
import { ClsModule } from 'nestjs-cls';
import { DistributedLock, LockModule, LockService, memoryStore } from 'nestjs-distributed-lock';
import { Pool } from 'pg';
import { DataSource } from 'typeorm';
import * as typeormTransactional from 'typeorm-transactional';
import { startPostgres } from '../../support/servers/postgres.js';
import { sleep, until } from '../../support/until.js';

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
