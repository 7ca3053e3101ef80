import { status } from '@grpc/grpc-js';
import { Controller, Inject, Injectable } from '@nestjs/common';
import { ClientsModule, GrpcMethod, GrpcStreamMethod, Transport } from '@nestjs/microservices';
import { lastValueFrom, mergeMap, of } from 'rxjs';
import { freePort, HOST } from '../../support/ports.js';
import { createApp } from './apps.js';
import { expectEachFailure, failingStore, Orders, UsesOrders } from './failures.js';

@Controller()
class Methods extends UsesOrders {
  @GrpcMethod('Orders')
  async process({ id }) {
    return { id: await this.orders.process(id) };
  }

  @GrpcMethod('Orders')
  watch(order) {
    return this.upload(of(order));
  }

  @GrpcStreamMethod('Orders')
  upload(orders) {
    return orders.pipe(mergeMap((order) => this.process(order as { id: string })));
  }
}

/** It asks for its service before any hook runs. */
@Injectable()
class Caller {
  readonly service;

  constructor(@Inject('client') client) {
    this.service = client.getService('Orders');
  }
}

async function serve() {
  const url = `${HOST}:${await freePort()}`;
  const options = { url, package: 'shop', protoPath: 'test/integration/nest/orders.proto' };
  const grpc = { transport: Transport.GRPC, options } as const;
  const imports = [ClientsModule.register([{ name: 'client', ...grpc }])];
  const metadata = { imports, controllers: [Methods], providers: [Orders, Caller] };
  const service = await createApp(metadata, { store: failingStore() });
  service.app.connectMicroservice(grpc);
  await (await service.app.startAllMicroservices()).init();
  return { ...service, orders: service.app.get(Caller).service };
}

const STATUSES = { 429: status.RESOURCE_EXHAUSTED, 500: status.INTERNAL, 503: status.UNAVAILABLE };

describe.each([
  ['a unary call', (orders, id) => orders.process({ id })],
  ['a stream of replies', (orders, id) => orders.watch({ id })],
  ['a stream of requests', (orders, id) => orders.upload(of({ id }))],
])('%s', (_, call) => {
  it('fails with a status and the code', async () => {
    const service = await serve();
    const ask = (id) =>
      lastValueFrom(call(service.orders, id)).catch(({ code, details }) => [code, details]);
    expect(await ask('free')).toEqual({ id: 'done' });
    await expectEachFailure(service, ask, ({ statusCode, code, message }) => [
      STATUSES[statusCode],
      `${code}: ${message}`,
    ]);
  });

  it('is a new owner inside its pipe, and not after it', async () => {
    const { locks, orders } = await serve();
    const enter = () => locks.withLock('key', () => 'entered', { wait: 0, onBusy: () => 'busy' });
    const outcomes = await locks.withLock('key', async () => [
      await lastValueFrom(call(orders, 'free').pipe(mergeMap(enter))),
      await enter(),
    ]);
    expect(outcomes).toEqual(['busy', 'entered']);
  });
});
