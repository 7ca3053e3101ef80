import { Catch, Controller, Get, Inject, NotFoundException, Param } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { DistributedLock, LockService } from 'nestjs-distributed-lock';
import { closeAfterTest, compileApp, faultyStore } from '../fixtures.js';

@Controller()
class Shop {
  constructor(@Inject(LockService) readonly locks) {}

  @Get('above/:id')
  @DistributedLock({ key: 'order:{id}', wait: 0 })
  async above(@Param('id') id) {
    if (id === 'missing') throw new NotFoundException();
    if (id === 'lost') await this.locks.forceRelease('order:lost');
    if (id === 'nested') await this.above('secret');
    return id;
  }

  @DistributedLock({ key: 'order:{id}', wait: 0 })
  @Get('below/:id')
  async below(@Param('id') id) {
    return id;
  }

  @Get('misused')
  @DistributedLock({ key: 'order:{id}' })
  async misused(@Param('id') id) {}
}

@Catch()
class CatchAll {
  catch(error, host) {
    host.switchToHttp().getResponse().status(error.getStatus()).send({ own: error.message });
  }
}

describe.each([
  ['Express', ExpressAdapter, []],
  ['Fastify', FastifyAdapter, []],
  ['Express behind a catch-all filter', ExpressAdapter, [new CatchAll()]],
  ['Fastify behind a catch-all filter', FastifyAdapter, [new CatchAll()]],
])('%s', (_, Adapter, filters) => {
  async function serve(options = {}) {
    const store = faultyStore();
    const module = await compileApp({ controllers: [Shop] }, { store, ...options });
    const app = closeAfterTest(module.createNestApplication(new Adapter(), { logger: false }));
    await app.useGlobalFilters(...filters).listen(0, '127.0.0.1');
    await app.get(LockService).acquire('order:secret');
    const url = await app.getUrl();
    const get = async (path) => {
      const response = await fetch(`${url}/${path}`);
      expect(await response.text()).not.toContain('secret');
      return [response.status, response.headers.get('retry-after')];
    };
    return { get, store };
  }

  it('answers each error with its status, and with no key', async () => {
    const { get, store } = await serve();
    expect(await get('above/1')).toEqual([200, null]);
    expect(await get('above/secret')).toEqual([429, '1']);
    expect(await get('below/secret')).toEqual([429, '1']);
    expect(await get('above/missing')).toEqual([404, null]);
    expect(await get('below/missing')).toEqual([200, null]);
    expect(await get('above/nested')).toEqual([500, null]);
    expect(await get('above/lost')).toEqual([500, null]);
    expect(await get('misused')).toEqual([500, null]);
    store.fail('acquire');
    expect(await get('above/secret')).toEqual([503, null]);
  });

  it('logs the cause of a usage error, which the client is not told', async () => {
    const logger = { log: jest.fn(), warn: jest.fn(), error: jest.fn() };
    await (await serve({ logger })).get('misused');
    expect(logger.error.mock.calls[0][0]).toContain('{id} in the lock key of Shop.misused');
  });

  it('takes another busy status', async () => {
    const { get } = await serve({ http: { busyStatus: 409 } });
    expect(await get('above/secret')).toEqual([409, '1']);
  });
});
