import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { HOST } from '../support/ports.js';
import { startProxy } from '../support/proxy.js';
import { sleep, until } from '../support/until.js';

describe('the fault proxy', () => {
  let echo, proxy, served;

  function open() {
    const socket = connect(proxy.port, HOST).on('error', () => {});
    const client = { socket, received: '', hears: (text) => until(() => client.received === text) };
    socket.on('data', (chunk) => (client.received += chunk));
    return client;
  }

  beforeEach(async () => {
    served = '';
    echo = createServer((socket) => {
      socket.on('data', (chunk) => (served += chunk)).on('error', () => {});
      socket.pipe(socket);
    });
    await once(echo.listen(0, HOST), 'listening');
    proxy = await startProxy(echo.address().port);
  });

  afterEach(async () => {
    await proxy.stop();
    await once(echo.close(), 'close');
  });

  it('delays both directions, and keeps the order when the delay ends', async () => {
    const client = open();
    const start = performance.now();
    proxy.delay(50);
    client.socket.write('a');
    await client.hears('a');
    expect(performance.now() - start).toBeGreaterThanOrEqual(100);
    client.socket.write('b');
    await sleep(10);
    proxy.heal();
    client.socket.write('c');
    await client.hears('abc');
  });

  it('delivers after a partition what was sent during it, even by a client that has left', async () => {
    proxy.freeze();
    open().socket.end('late');
    await sleep(50);
    expect(served).toBe('');
    proxy.thaw();
    await until(() => served === 'late' && proxy.connections === 0);
  });

  it('drops only the reply to a matching request, after the server has acted', async () => {
    const client = open();
    const dropped = proxy.dropNextReply({ request: 'lock' });
    client.socket.write('ping');
    await client.hears('ping');
    client.socket.write('lock');
    await dropped;
    await until(() => client.socket.destroyed);
    expect([served, client.received]).toEqual(['pinglock', 'ping']);
  });

  it('holds back one connection, and cuts one, while others carry on', async () => {
    const [held, other] = [open(), open()];
    const message = proxy.holdBack(/grant/);
    held.socket.write('grant');
    await message.caught;
    other.socket.write('ping');
    await other.hears('ping');
    expect(held.received).toBe('');
    message.release();
    await held.hears('grant');

    proxy.cut('grant');
    await until(() => held.socket.destroyed);
    expect(proxy.connections).toBe(1);
  });
});
