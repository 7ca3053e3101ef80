import { once } from 'node:events';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { MessageBody, SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { io } from 'socket.io-client';
import WebSocket from 'ws';
import { HOST } from '../../support/ports.js';
import { closeAfterTest, createApp } from './apps.js';
import { asMessageError, expectEachFailure, failingStore, Orders, UsesOrders } from './failures.js';

@WebSocketGateway()
class Gateway extends UsesOrders {
  @SubscribeMessage('process')
  process(@MessageBody() id: string) {
    return this.orders.process(id);
  }
}

async function serve(Adapter) {
  const service = await createApp({ providers: [Orders, Gateway] }, { store: failingStore() });
  await service.app.useWebSocketAdapter(new Adapter(service.app)).listen(0, HOST);
  return { ...service, url: await service.app.getUrl() };
}

it('tells a client of ws the code', async () => {
  const service = await serve(WsAdapter);
  const socket = closeAfterTest(new WebSocket(service.url));
  await once(socket, 'open');
  const ask = async (data) => {
    socket.send(JSON.stringify({ event: 'process', data }));
    return JSON.parse(String(await once(socket, 'message').then(([text]) => text)));
  };
  await expectEachFailure(service, ask, (facts) => ({
    event: 'exception',
    data: asMessageError(facts),
  }));
});

it('tells a client of socket.io the code', async () => {
  const service = await serve(IoAdapter);
  const socket = closeAfterTest(io(service.url, { transports: ['websocket'] }));
  expect(await socket.emitWithAck('process', 'free')).toBe('done');
  const ask = (id) =>
    new Promise((resolve) => socket.once('exception', resolve).emit('process', id));
  await expectEachFailure(service, ask, asMessageError);
});
