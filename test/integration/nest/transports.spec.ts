import { once } from 'node:events';
import { ApolloDriver } from '@nestjs/apollo';
import { Catch, Controller, Get, Inject, Injectable, Param, Scope } from '@nestjs/common';
import { Module, Req, Sse, UseFilters } from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, NestFactory } from '@nestjs/core';
import { Args, Field, GraphQLModule, ObjectType, Parent, Query } from '@nestjs/graphql';
import { GraphQLSchemaHost, ResolveField, Resolver, Subscription } from '@nestjs/graphql';
import { ClientProxyFactory, EventPattern, MessagePattern, Transport } from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { parse, subscribe } from 'graphql';
import { LockBusyError, LockService } from 'nestjs-distributed-lock';
import { concat, firstValueFrom, mergeMap, of, throwError, timer } from 'rxjs';
import { freePort, HOST } from '../../support/ports.js';
import { deferred, until } from '../../support/until.js';
import { closeAfterTest, createApp, QUIET, rootModule } from './apps.js';
import { ADDRESS, asMessageError, expectEachFailure, failingStore } from './failures.js';
import { Orders, UsesOrders } from './failures.js';

describe('microservices', () => {
  @Controller()
  class Messages extends UsesOrders {
    @MessagePattern('process')
    ask(id: string) {
      return this.orders.process(id);
    }

    @EventPattern('placed')
    placed(id: string) {
      return this.orders.process(id);
    }

    @Get(':id')
    route(@Param('id') id: string) {
      return this.orders.process(id);
    }
  }

  @Controller({ scope: Scope.REQUEST })
  class Scoped extends UsesOrders {
    @MessagePattern('scoped')
    ask(id: string) {
      return this.orders.process(id);
    }
  }

  @Catch(LockBusyError)
  class OwnFilter {
    catch(error, host) {
      if (host.getType() === 'rpc') return throwError(() => `own ${error.code}`);
      host.switchToHttp().getResponse().status(418).end();
    }
  }

  @Controller()
  @UseFilters(OwnFilter)
  class Filtered extends UsesOrders {
    @MessagePattern('filtered')
    ask(id: string) {
      return this.orders.process(id);
    }
  }

  async function serve(kind, providers = []) {
    const tcp = { transport: Transport.TCP, options: { host: HOST, port: await freePort() } };
    const metadata = {
      controllers: [Messages, Scoped, Filtered],
      providers: [Orders, ...providers],
    };
    const { Root, lines } = rootModule(metadata, { store: failingStore() });
    let app;
    if (kind === 'standalone') {
      app = closeAfterTest(await NestFactory.createMicroservice(Root, { ...tcp, ...QUIET }));
      await app.listen();
    } else {
      app = closeAfterTest(await NestFactory.create(Root, QUIET));
      app.connectMicroservice(tcp, { inheritAppConfig: kind === 'inheriting hybrid' });
      await (await app.startAllMicroservices()).listen(0, HOST);
    }
    const client = closeAfterTest(ClientProxyFactory.create(tcp));
    const ask = (pattern, id) => firstValueFrom(client.send(pattern, id)).catch((error) => error);
    return { app, locks: app.get(LockService), lines, client, ask };
  }

  describe.each(['standalone', 'hybrid', 'inheriting hybrid'])('%s', (kind) => {
    it.each(['process', 'scoped'])('tells the sender of "%s" the code', async (pattern) => {
      const service = await serve(kind);
      expect(await service.ask(pattern, 'free')).toBe('done');
      await expectEachFailure(service, (id) => service.ask(pattern, id), asMessageError);
    });

    it('logs each refused event', async () => {
      const { locks, lines, client, ask } = await serve(kind);
      await locks.withLock('order:busy', async () => {
        for (const id of ['busy', 'free', 'busy', 'busy']) client.emit('placed', id);
        await until(() => lines.length >= 3);
        await ask('process', 'free');
      });
      const line = expect.stringMatching(/^An event handler failed: Lock "order:{id}" was not/);
      expect(lines).toEqual([line, line, line]);
    });

    it("leaves errors to the app's own filters, where those apply", async () => {
      const { app, locks, ask } = await serve(kind, [{ provide: APP_FILTER, useClass: OwnFilter }]);
      await locks.withLock('order:busy', async () => {
        expect(await ask('filtered', 'busy')).toBe('own LOCK_BUSY');
        const expected =
          kind === 'hybrid' ? expect.objectContaining({ code: 'LOCK_BUSY' }) : 'own LOCK_BUSY';
        expect(await ask('process', 'busy')).toEqual(expected);
        expect(await ask('process', 'down')).toMatchObject({ code: 'LOCK_STORE' });
        if (kind !== 'standalone')
          expect((await fetch(`${await app.getUrl()}/busy`)).status).toBe(418);
      });
    });
  });

  it('still answers the routes of such a controller', async () => {
    const service = await serve('hybrid');
    const url = await service.app.getUrl();
    await service.locks.withLock('order:busy', async () => {
      const response = await fetch(`${url}/nested`);
      expect([response.status, (await response.json()).code]).toEqual([500, 'LOCK_BUSY']);
    });
    expect(service.lines).toEqual([expect.stringContaining('was not granted')]);
  });
});

describe.each([ExpressAdapter, FastifyAdapter])('HTTP on %p', (Adapter) => {
  const idOf = (request) => request.headers['order-id'];

  @Injectable()
  class Enhancer extends UsesOrders {
    use(request, _, next) {
      return this.orders.process(idOf(request)).then(() => next());
    }

    canActivate(context) {
      return this.orders.process(idOf(context.switchToHttp().getRequest()));
    }

    intercept(context, next) {
      return this.canActivate(context).then(() => next.handle());
    }
  }

  @Controller()
  class Routes extends UsesOrders {
    @Get()
    route() {}

    @Sse('events')
    events(@Req() request) {
      const later = timer(20).pipe(mergeMap(() => this.orders.process(idOf(request))));
      return concat(of({ data: 'first' }), later);
    }
  }

  async function serve(metadata) {
    const providers = [Orders, ...(metadata.providers ?? [])];
    const app = { controllers: [Routes], ...metadata, providers };
    const service = await createApp(app, { store: failingStore() }, new Adapter());
    await service.app.listen(0, HOST);
    const url = await service.app.getUrl();
    return { ...service, get: (path, id) => fetch(url + path, { headers: { 'order-id': id } }) };
  }

  @Module({ providers: [Orders] })
  class WithMiddleware {
    configure(consumer) {
      consumer.apply(Enhancer).forRoutes(Routes);
    }
  }

  it.each([
    ['middleware', { imports: [WithMiddleware] }],
    ['a guard', { providers: [{ provide: APP_GUARD, useClass: Enhancer }] }],
    ['an outer interceptor', { providers: [{ provide: APP_INTERCEPTOR, useClass: Enhancer }] }],
  ])('logs the errors of %s, and advises a retry', async (_, metadata) => {
    const service = await serve(metadata);
    const ask = async (id) => {
      const response = await service.get('/', id);
      return [await response.json(), response.headers.get('retry-after')];
    };
    await expectEachFailure(service, ask, (facts) => [
      facts,
      facts.statusCode === 429 ? '1' : null,
    ]);
  });

  it('gives no hint in a stream of events that has begun', async () => {
    const service = await serve({});
    const ask = async (id) => (await service.get('/events', id)).text();
    await expectEachFailure(service, ask, ({ message }) =>
      expect.stringMatching(`data: first\n[^]*data: ${message}\n\n$`),
    );
  });
});

describe('GraphQL', () => {
  @ObjectType()
  class Order {
    @Field(() => String) id: string;
  }

  @Resolver(() => Order)
  class OrderResolver extends UsesOrders {
    @Query(() => String)
    process(@Args('id', { type: () => String }) id: string) {
      return this.orders.process(id);
    }

    @Query(() => Order)
    order(@Args('id', { type: () => String }) id: string) {
      return { id };
    }

    @Query(() => [String])
    promised(@Args('id', { type: () => String }) id: string) {
      return [this.orders.process(id)];
    }

    /** As `loadMany` of a DataLoader answers. */
    @Query(() => [String])
    async settled(@Args('id', { type: () => String }) id: string) {
      return [await this.orders.process(id).catch((error) => error)];
    }

    @Subscription(() => String)
    async *updates(@Args('id', { type: () => String }) id: string) {
      yield { updates: await this.orders.process(id) };
    }

    @ResolveField(() => String)
    state(@Parent() { id }: Order) {
      return this.orders.process(id);
    }
  }

  @Catch()
  class PassOn {
    catch(error) {
      return error;
    }
  }

  it.each([
    ['a query', (id) => `{ process(id: "${id}") }`, []],
    ['a field resolver', (id) => `{ order(id: "${id}") { state } }`, []],
    ['a list of promises', (id) => `{ promised(id: "${id}") }`, []],
    ['a list of errors', (id) => `{ settled(id: "${id}") }`, []],
    [
      'a catch-all filter',
      (id) => `{ process(id: "${id}") }`,
      [{ provide: APP_FILTER, useClass: PassOn }],
    ],
  ])('gives the code and no hint from %s', async (_, queryFor, filters) => {
    const graphql = {
      driver: ApolloDriver,
      autoSchemaFile: true,
      includeStacktraceInErrorResponses: true,
    };
    const service = await createApp(
      { imports: [GraphQLModule.forRoot(graphql)], providers: [Orders, OrderResolver, ...filters] },
      { store: failingStore() },
    );
    await service.app.listen(0, HOST);
    const ask = async (id) => {
      const response = await fetch(`${await service.app.getUrl()}/graphql`, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ query: queryFor(id) }),
      });
      const text = await response.text();
      for (const hint of [ADDRESS, 'order:', 'Orders.process']) expect(text).not.toContain(hint);
      return JSON.parse(text).errors;
    };
    expect(await ask('free')).toBeUndefined();
    await expectEachFailure(service, ask, ({ code, statusCode, message }) => [
      expect.objectContaining({
        message,
        extensions: expect.objectContaining({ code, status: statusCode }),
      }),
    ]);
  });

  it('gives the code and no hint from the source of a subscription', async () => {
    const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true })];
    const providers = [Orders, OrderResolver];
    const service = await createApp({ imports, providers }, { store: failingStore() });
    const { schema } = (await service.app.init()).get(GraphQLSchemaHost);
    const ask = async (id) => {
      const document = parse(`subscription { updates(id: "${id}") }`);
      const updates = (await subscribe({ schema, document })) as AsyncGenerator;
      return updates.next().catch(({ message, extensions }) => [message, extensions.code]);
    };
    expect(await ask('free')).toMatchObject({ value: { data: { updates: 'done' } } });
    await expectEachFailure(service, ask, ({ message, code }) => [message, code]);
  });
});

describe.each([ExpressAdapter, FastifyAdapter])('a client that disconnects from %p', (Adapter) => {
  async function serve(http) {
    const ran = [];
    @Controller()
    class Routes {
      @Inject(LockService) locks: LockService;
      wait = (name) => this.locks.withLock('key', () => ran.push(name), { wait: '30s' });

      @Get('waits')
      waits() {
        return this.wait('waits');
      }

      @Get('holds')
      holds() {
        return this.locks.withLock('other', () => this.wait('holds'));
      }

      @Get('answers')
      answers() {
        void this.wait('answers');
      }
    }
    const { app, locks, lines } = await createApp(
      { controllers: [Routes] },
      { http },
      new Adapter(),
    );
    await app.listen(0, HOST);
    const closed = [];
    app.getHttpServer().on('request', (_, response) => closed.push(once(response, 'close')));

    const holder = await locks.acquire('key');
    const leaving = new AbortController();
    const url = await app.getUrl();
    for (const path of ['waits', 'holds']) {
      fetch(`${url}/${path}`, { signal: leaving.signal }).catch(() => {});
    }
    await fetch(`${url}/answers`, { signal: leaving.signal });
    const waiters = async () => (await locks.inspect('key')).waiters.length;
    await until(async () => (await waiters()) === 3);
    leaving.abort();
    await Promise.all(closed);
    return { ran, lines, holder, locks, waiters };
  }

  it('leaves the queue with cancelOnDisconnect, unless it holds a lock or has answered', async () => {
    const { ran, lines, holder, locks, waiters } = await serve({ cancelOnDisconnect: true });
    await until(async () => (await waiters()) === 2);
    await holder.release();
    await locks.withLock('key', () => {});
    expect([ran.sort(), lines]).toEqual([['answers', 'holds'], []]);
  });

  it('keeps its place by default', async () => {
    const { ran, holder, locks } = await serve({});
    await holder.release();
    await locks.withLock('key', () => {});
    expect(ran.sort()).toEqual(['answers', 'holds', 'waits']);
  });
});

describe('log lines', () => {
  async function lose(key, options) {
    const { locks, lines } = await createApp({}, options);
    const token = deferred<number>();
    const work = (lock) => (token.resolve(lock.token), locks.forceRelease(lock.key));
    await expect(locks.withLock(key, work, { name: 'order' })).rejects.toThrow('was lost');
    return { lines, token: await token.promise };
  }

  it('give a loss its cause, token and duration, and no key', async () => {
    const { lines, token } = await lose('order:alice', {});
    const facts = `\\(cause revoked, token ${token}, held \\d+ ms\\)`;
    expect(lines).toEqual([expect.stringMatching(`^Lock "order" was lost before .* ${facts}$`)]);
  });

  it('hold the keys with logKeys, quoted and bounded', async () => {
    const one = await lose('order:al\nice', { logKeys: true });
    expect(one.lines).toEqual([expect.stringMatching(/ \[key "order:al\\nice"\]$/)]);
    const many = await lose([...'abcdefghijkl'], { logKeys: true });
    expect(many.lines).toEqual([expect.stringMatching(/ \[keys "a", .*"j" and 2 more\]$/)]);
  });

  it('hold the key of a refusal with logKeys', async () => {
    @Controller()
    class Routes extends UsesOrders {
      @Get()
      nested() {
        return this.orders.process('nested');
      }
    }
    const metadata = { controllers: [Routes], providers: [Orders] };
    const { app, locks, lines } = await createApp(metadata, { logKeys: true });
    await app.listen(0, HOST);
    await locks.withLock('order:busy', async () => fetch(await app.getUrl()));
    expect(lines).toEqual([expect.stringMatching(/was not granted.* \[key "order:busy"\]$/)]);
  });

  it.each([{ logKeys: 'yes' }, { http: { cancelOnDisconnect: 1 } }, { http: { cancel: true } }])(
    'refuse %j',
    (options) =>
      expect(createApp({}, options)).rejects.toThrow(/[Oo]ption "(logKeys|http\.c|cancel)/),
  );
});
