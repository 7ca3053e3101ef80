import { Controller, Get, Injectable, Scope, SetMetadata, UseGuards } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { AopModule, Aspect, createDecorator } from '@toss/nestjs-aop';
import { ClsModule, ClsServiceManager, UseCls } from 'nestjs-cls';
import { DistributedLock, LockService, bindLocks, currentLock } from 'nestjs-distributed-lock';
import { Subject, concatWith, defer, ignoreElements, lastValueFrom, of, toArray } from 'rxjs';
import { until } from '../../support/until.js';
import {
  caught,
  closeAfterTest,
  compileApp,
  gate,
  sleep,
  startApp,
  startLocks,
} from '../fixtures.js';

/** A decorator that runs `advice` in place of the method. */
const Around = (advice) => (target, property, descriptor) => {
  const method = descriptor.value;
  descriptor.value = function (...args) {
    return advice(() => method.apply(this, args), ...args);
  };
};

let locks;
/** The keys that were taken at each commit. */
const commits = [];
beforeEach(() => {
  locks = startLocks();
  commits.length = 0;
});

async function takenKeys() {
  const keys = [];
  for await (const { key } of locks.list()) keys.push(key);
  return keys.sort().join();
}

async function commit() {
  await sleep(2);
  commits.push(await takenKeys());
}

const Transactional = () =>
  Around(async (proceed) => {
    const result = await proceed();
    await commit();
    return result;
  });

const bound = (Class) => bindLocks(new Class(), locks) as any;

describe('a transaction decorator commits before the release', () => {
  const AllTransactional = () => (Class) => {
    const descriptor = Object.getOwnPropertyDescriptor(Class.prototype, 'save');
    Transactional()(Class.prototype, 'save', descriptor);
    Object.defineProperty(Class.prototype, 'save', descriptor);
  };

  it.each([
    ['above the lock', [Transactional(), DistributedLock({ key: 'a' })], 'a'],
    ['below the lock', [DistributedLock({ key: 'a' }), Transactional()], 'a'],
    ['above a semaphore', [Transactional(), DistributedLock({ key: 'a', permits: 2 })], 'a'],
    ['above a read lock', [Transactional(), DistributedLock({ key: 'a', mode: 'read' })], 'a'],
    [
      'between two locks',
      [DistributedLock({ key: 'b' }), Transactional(), DistributedLock({ key: 'a' })],
      'a,b',
    ],
    [
      'above two locks',
      [Transactional(), DistributedLock({ key: 'b' }), DistributedLock({ key: 'a' })],
      'a,b',
    ],
  ])('%s', async (_, decorators, keys) => {
    class Orders {
      async save() {
        return 'saved';
      }
    }
    decorate(Orders, 'save', decorators);
    expect([await bound(Orders).save(), commits, await takenKeys()]).toEqual(['saved', [keys], '']);
  });

  it('on the class', async () => {
    @AllTransactional()
    class Orders {
      @DistributedLock({ key: 'a' })
      async save() {}
    }
    await bound(Orders).save();
    expect(commits).toEqual(['a']);
  });

  it('in a class that start-up never saw', async () => {
    const app = await startApp({});
    locks = app.get(LockService);
    @Injectable()
    class Late {
      @Transactional()
      @DistributedLock({ key: 'a:{id}' })
      async save(id) {}
    }
    await (await app.get(ModuleRef).create(Late)).save(1);
    expect(commits).toEqual(['a:1']);
  });

  it('but keeps neither the locks of nested calls nor those of a recursion', async () => {
    class Tree {
      @Transactional()
      @DistributedLock({ key: 'node:{depth}' })
      async save(depth) {
        await locks.withLock('other', () => {});
        if (depth < 2) await this.save(depth + 1);
      }
    }
    await bound(Tree).save(1);
    expect(commits).toEqual(['node:1,node:2', 'node:1']);
  });

  it('and hears of a loss in time to roll back', async () => {
    class Orders {
      @Transactional()
      @DistributedLock({ key: 'a' })
      async save() {
        await locks.forceRelease('a');
        await until(() => !currentLock().held);
      }
    }
    expect([(await caught(bound(Orders).save())).code, commits]).toEqual(['LOCK_LOST', []]);
  });

  it('and a loss during the commit fails the call', async () => {
    class Orders {
      @Around((proceed) => proceed().then(() => locks.forceRelease('a')))
      @DistributedLock({ key: 'a' })
      async save() {}
    }
    expect((await caught(bound(Orders).save())).code).toBe('LOCK_LOST');
  });
});

describe('a lock is taken once, where it is written', () => {
  const cls = ClsServiceManager.getClsService<any>();
  const InTenant = () => UseCls({ setup: (context, tenant) => context.set('tenant', tenant) });

  it('so that its key function sees the context of a decorator above', async () => {
    const key = jest.fn(() => `${cls.get('tenant')}:report`);
    @Injectable()
    class Reports {
      @InTenant()
      @DistributedLock({ key })
      async build(tenant) {
        return takenKeys();
      }

      @InTenant()
      @DistributedLock({ key, observable: true })
      stream(tenant) {
        return of([cls.get('tenant'), currentLock().key]);
      }
    }
    const app = await startApp({ imports: [ClsModule.forRoot()], providers: [Reports] });
    locks = app.get(LockService);
    expect(await app.get(Reports).build('acme')).toBe('acme:report');
    expect(await lastValueFrom(app.get(Reports).stream('zeta'))).toEqual(['zeta', 'zeta:report']);
    expect(key).toHaveBeenCalledTimes(2);
  });

  it('so that a shardBy that counts picks one shard', async () => {
    let next = 0;
    class Sale {
      @Transactional()
      @DistributedLock({ key: 'sale', shards: 1000, shardBy: () => next++ })
      async buy() {}
    }
    await bound(Sale).buy();
    expect([next, commits]).toEqual([1, [expect.stringMatching(/^sale:\d+$/)]]);
  });

  it('so that a cache hit needs no lock', async () => {
    class Prices {
      @Around((proceed, sku) => (sku === 'cached' ? 5 : proceed()))
      @DistributedLock({ key: 'prices', wait: 0 })
      async get(sku) {}
    }
    await locks.acquire('prices');
    expect(await bound(Prices).get('cached')).toBe(5);
    expect((await caught(bound(Prices).get('other'))).code).toBe('LOCK_BUSY');
  });

  it('so that a decorator above may call the method again', async () => {
    const tokens = [];
    class Orders {
      @Around((proceed) => proceed().catch(proceed))
      @DistributedLock({ key: 'a', wait: 0 })
      async save() {
        if (tokens.push(currentLock().token) === 1) throw new Error('Try again');
      }
    }
    await bound(Orders).save();
    expect([tokens, await takenKeys()]).toEqual([[tokens[0], tokens[0]], '']);
  });

  it('and stays taken for work that a decorator above has given up on', async () => {
    const [started, finish] = [gate(), gate()];
    class Orders {
      @Around((proceed) => Promise.race([proceed(), started.opened.then(() => 'timed out')]))
      @DistributedLock({ key: 'a' })
      async save() {
        started.open();
        await finish.opened;
      }
    }
    expect([await bound(Orders).save(), await takenKeys()]).toEqual(['timed out', 'a']);
    finish.open();
    await until(async () => (await takenKeys()) === '');
  });
});

describe('an Observable method under a transaction decorator', () => {
  const committing = defer(commit).pipe(ignoreElements());
  class Feed {
    @Around((proceed) => proceed().pipe(concatWith(committing)))
    @DistributedLock({ key: 'feed', observable: true })
    piped(source) {
      return source;
    }

    @Around(async (proceed) => {
      const last = await lastValueFrom(proceed());
      await commit();
      return of(last);
    })
    @DistributedLock({ key: 'feed', observable: true })
    awaited(source) {
      return source;
    }
  }

  it.each(['piped', 'awaited'])('is released after the commit when %s', async (method) => {
    const stream = bound(Feed)[method](of(1));
    const collect = () => lastValueFrom(stream.pipe(toArray()));
    expect([await collect(), await collect(), await takenKeys()]).toEqual([[1], [1], '']);
    expect(commits).toEqual(['feed', 'feed']);
  });

  it('is released on unsubscribe, and does not let its subscriber in', async () => {
    const source = new Subject();
    let attempt;
    const subscription = bound(Feed)
      .piped(source)
      .subscribe(() => (attempt = locks.withLock('feed', () => 1, { wait: 0, onBusy: 'skip' })));
    await until(() => source.observed);
    source.next(1);
    expect(await attempt).toBeUndefined();
    subscription.unsubscribe();
    expect(source.observed).toBe(false);
    await until(async () => (await takenKeys()) === '');
  });

  it('fails, with no commit, when the lock is lost', async () => {
    const source = new Subject();
    const outcome = caught(lastValueFrom(bound(Feed).piped(source)));
    await until(() => source.observed);
    await locks.forceRelease('feed');
    expect([(await outcome).code, commits]).toEqual(['LOCK_LOST', []]);
  });
});

it('puts nothing around a lock that no other decorator wraps', async () => {
  class Orders {
    @SetMetadata('above', 1)
    @DistributedLock({ key: 'a:{id}' })
    @SetMetadata('below', 2)
    async save(id) {}
  }
  const { save } = Orders.prototype;
  await bound(Orders).save(1);
  expect(Orders.prototype.save).toBe(save);
  const metadata = ['above', 'below'].map((key) => Reflect.getMetadata(key, save));
  expect([save.name, save.length, ...metadata]).toEqual(['save', 1, 1, 2]);
});

it('keeps a route, its guard and its advice in every order of decorators', async () => {
  const ADVICE = Symbol();
  class Advice {
    wrap({ method }) {
      return async () => `advised ${await method()}`;
    }
  }
  // As a decorator on Nest 12, it would replace the class with a function.
  Aspect(ADVICE)(Advice);
  const guard = { canActivate: (context) => 'allow' in context.switchToHttp().getRequest().query };
  const decorators = {
    route: (path) => Get(path),
    lock: (key) => DistributedLock({ key }),
    advice: () => createDecorator(ADVICE),
    guard: () => UseGuards(guard),
  };
  const paths = permutations(Object.keys(decorators)).map((names) => names.join('-'));
  const controllers = paths.map((path) => {
    @Controller()
    class Routes {
      async get() {
        return currentLock().key;
      }
    }
    const stack = path.split('-').map((name) => decorators[name](path));
    decorate(Routes, 'get', stack);
    return Routes;
  });
  const module = await compileApp({ imports: [AopModule], controllers, providers: [Advice] });
  const app = closeAfterTest(module.createNestApplication());
  await app.listen(0, '127.0.0.1');

  expect(paths).toHaveLength(24);
  for (const path of paths) {
    const url = `${await app.getUrl()}/${path}`;
    const [denied, allowed] = [await fetch(url), await fetch(`${url}?allow`)];
    expect([path, denied.status, await allowed.text()]).toEqual([path, 403, `advised ${path}`]);
  }
});

describe.each([Scope.DEFAULT, Scope.REQUEST])(
  'a spy from before start-up, in scope %d',
  (scope) => {
    @Injectable({ scope })
    class Orders {
      @DistributedLock({ key: 'a' })
      async plain() {
        await commit();
      }

      @Transactional()
      @DistributedLock({ key: 'a' })
      async wrapped() {}
    }

    it.each(['plain', 'wrapped'] as const)('stays on the %s method', async (method) => {
      const spy = jest.spyOn(Orders.prototype, method);
      const app = await startApp({ providers: [Orders] });
      locks = app.get(LockService);
      const orders = await app.resolve(Orders);
      expect(orders[method]).toBe(spy);
      await orders[method]();
      expect(spy).toHaveBeenCalledTimes(1);
      spy.mockRestore();
      await orders[method]();
      expect(commits).toEqual(['a', 'a']);
    });
  },
);

/** Applies `decorators`, listed from the top, as the compiler would. */
function decorate(Class, property, decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(Class.prototype, property);
  const decorated = Reflect.decorate(decorators, Class.prototype, property, descriptor);
  Object.defineProperty(Class.prototype, property, decorated);
}

function permutations(items: string[]): string[][] {
  if (items.length === 0) return [[]];
  return items.flatMap((first) =>
    permutations(items.filter((item) => item !== first)).map((rest) => [first, ...rest]),
  );
}
