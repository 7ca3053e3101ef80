import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createMock } from '@golevelup/ts-jest';
import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader, ModulesContainer, REQUEST } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import {
  DistributedLock,
  LockModule,
  LockService,
  currentLock,
  memoryStore,
} from 'nestjs-distributed-lock';
import { LockTestingModule } from 'nestjs-distributed-lock/testing';
import { caught, closeAfterTest, compileApp, sleep, startApp } from '../fixtures.js';

@Injectable()
class Orders {
  @DistributedLock({ key: 'order:{id}' })
  async pay(id) {
    return currentLock().key;
  }

  total() {
    return 3;
  }
}

class Misplaced {
  @DistributedLock({ key: 'k', store: 'missing' })
  async build() {}
}

@Injectable()
class Session {
  constructor(@Inject(REQUEST) readonly request) {}
}

const forRoot = (locks = LockModule) => locks.forRoot({ store: memoryStore(), logger: false });
const compile = (metadata) => Test.createTestingModule(metadata).compile();

function moduleWith(metadata) {
  @Module(metadata)
  class Feature {}
  return Feature;
}

/** The package, loaded once more beside the same Nest. */
function secondCopy() {
  let copy;
  for (const name of ['@nestjs/common', '@nestjs/core']) {
    const shared = jest.requireActual(name);
    jest.doMock(name, () => shared);
  }
  jest.isolateModules(() => (copy = jest.requireActual('nestjs-distributed-lock')));
  return copy;
}

describe('start-up names the cause when', () => {
  it('forRoot is called in two modules', async () => {
    const imports = [moduleWith({ imports: [forRoot()] }), forRoot()];
    await expect(compile({ imports })).rejects.toThrow(
      'registered more than once, in RootTestModule and Feature',
    );
  });

  it('a lazy module calls forRoot again', async () => {
    const loader = (await startApp({})).get(LazyModuleLoader);
    await expect(loader.load(() => moduleWith({ imports: [forRoot()] }))).rejects.toThrow(
      'registered more than once',
    );
  });

  it.each([
    ['alone', () => [LockModule]],
    ['beside forRoot', () => [forRoot(), moduleWith({ imports: [LockModule] })]],
  ])('the bare module is imported %s', async (_, imports) => {
    await expect(compile({ imports: imports() })).rejects.toThrow('imported without options');
  });

  it.each([Scope.DEFAULT, Scope.REQUEST])('the module is missing, in scope %d', async (scope) => {
    const providers = [{ provide: Orders, useClass: Orders, scope }];
    // Nest 11 does not look at a request-scoped provider before the first request.
    const isLate = scope === Scope.REQUEST && NEST_VERSION < 12;
    const started = compile({ providers }).then((app) => isLate && app.resolve(Orders));
    await expect(started).rejects.toThrow(/Orders.*needs LockModule\.forRoot\(\)/);
  });

  it('the module and the decorator come from two copies of the package', async () => {
    const imports = [forRoot(secondCopy().LockModule)];
    await expect(compile({ imports, providers: [Orders] })).rejects.toThrow('two copies');
  });

  it('two copies of the package each register their module', async () => {
    const imports = [forRoot(), forRoot(secondCopy().LockModule)];
    await expect(compile({ imports })).rejects.toThrow('LockModule of two copies');
  });

  it.each([
    ['a stub', () => ({ withLock: jest.fn() })],
    ['a deep mock', createMock],
  ])('LockService is %s', async (_, stub) => {
    const builder = Test.createTestingModule({ imports: [forRoot()], providers: [Orders] });
    await expect(builder.overrideProvider(LockService).useValue(stub()).compile()).rejects.toThrow(
      /is a stub.*createLockTestKit/,
    );
  });

  it('a slow factory gives an object whose lock the app cannot honour', async () => {
    const providers = [{ provide: 'late', useFactory: () => sleep(20, new Misplaced()) }];
    await expect((await compileApp({ providers })).init()).rejects.toThrow(
      /Misplaced\.build.*"missing"/,
    );
  });
});

it('takes one forRoot that two modules import', async () => {
  const locks = forRoot();
  const imports = [locks, moduleWith({ imports: [locks] })];
  const app = closeAfterTest(await compile({ imports, providers: [Orders] }));
  expect(await app.get(Orders).pay(1)).toBe('order:1');
});

describe('with useMocker', () => {
  const mocked = async (imports) => {
    const builder = Test.createTestingModule({ imports, providers: [Orders] });
    return closeAfterTest(await builder.useMocker(createMock).compile()).get(Orders);
  };

  it('a locked method says what to import, and the others run', async () => {
    const orders = await mocked([]);
    expect((await caught(orders.pay(1))).message).toContain('import LockTestingModule.forRoot()');
    expect(orders.total()).toBe(3);
  });

  it('a locked method runs once that is imported', async () => {
    expect(await (await mocked([LockTestingModule.forRoot()])).pay(1)).toBe('order:1');
  });
});

const PROVIDERS: [string, () => object][] = [
  ['a value', () => ({ useValue: new Orders() })],
  ['a factory', () => ({ useFactory: () => new Orders() })],
  ['an async factory', () => ({ useFactory: () => sleep(20, new Orders()) })],
  ['a transient factory', () => ({ useFactory: () => new Orders(), scope: Scope.TRANSIENT })],
  ['a request-scoped factory', () => ({ useFactory: () => new Orders(), scope: Scope.REQUEST })],
  ['a factory of the request', () => ({ useFactory: () => new Orders(), inject: [REQUEST] })],
  [
    'a factory that a dependency makes request-scoped',
    () => ({ useFactory: async () => new Orders(), inject: [Session] }),
  ],
];

describe.each(PROVIDERS)('%s is bound', (_, provider) => {
  @Injectable()
  class Checkout {
    constructor(@Inject('orders') readonly orders) {}
  }
  const metadata = () => ({ providers: [Checkout, Session, { provide: 'orders', ...provider() }] });

  it('in a testing module that is never started', async () => {
    const app = closeAfterTest(await compileApp(metadata()));
    expect(await (await app.resolve(Checkout)).orders.pay(1)).toBe('order:1');
  });

  it('in a lazy module', async () => {
    const loader = (await startApp({})).get(LazyModuleLoader);
    const lazy = await loader.load(() => moduleWith(metadata()));
    expect(await (await lazy.resolve(Checkout)).orders.pay(1)).toBe('order:1');
  });
});

it("binds a factory's result before the next factory gets it", async () => {
  const app = await startApp({
    providers: [
      { provide: 'orders', useFactory: () => sleep(20, new Orders()) },
      { provide: 'first', inject: ['orders'], useFactory: (orders) => orders.pay(1) },
    ],
  });
  expect(app.get('first')).toBe('order:1');
});

it('leaves a factory that runs once as it is', async () => {
  const useFactory = () => sleep(5, new Orders());
  const app = await startApp({ providers: [{ provide: 'o', inject: [LockService], useFactory }] });
  const factories = [...app.get(ModulesContainer).values()].flatMap(
    ({ providers }) => providers.get('o')?.metatype ?? [],
  );
  expect(factories).toEqual([useFactory]);
});

it('keeps no app that failed to start', async () => {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  const remains = [];
  const failToStart = () => {
    const useFactory = async (locks) => {
      remains.push(new WeakRef(locks));
      await sleep(5);
      throw new Error('No database');
    };
    const providers = [Orders, { provide: 'database', inject: [LockService], useFactory }];
    return compileApp({ providers }).catch(({ message }) => message);
  };
  for (let i = 0; i < 5; i++) expect(await failToStart()).toBe('No database');
  // V8 keeps a closure alive while it optimises its function in the background.
  let kept;
  for (let round = 0; round < 20 && kept?.includes(true) !== false; round++) {
    await sleep(10 + 20 * round);
    collectGarbage();
    kept = remains.map((locks) => locks.deref() !== undefined);
  }
  expect(kept).toEqual(Array(5).fill(false));
});
