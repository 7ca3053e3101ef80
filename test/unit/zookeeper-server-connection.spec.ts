import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { ServerConnection } from '../../lib/stores/zookeeper/client/server-connection.js';
import { readSettings } from '../../lib/stores/zookeeper/options.js';

const NO_NODE = -101;
const THROTTLED = -127;

function frame(size: number, fields: Record<number, number>): Buffer {
  const bytes = Buffer.alloc(4 + size);
  bytes.writeInt32BE(size);
  for (const [at, value] of Object.entries(fields)) bytes.writeInt32BE(value, 4 + Number(at));
  return bytes;
}

const handshake = frame(36, { 4: 30_000, 16: 16 });
const failure = (xid: number, code: number) => frame(16, { 0: xid, 12: code });

/** A connection to a stand-in server, for replies that a real one gives too rarely to test. */
async function withConnection(
  body: (connection: ServerConnection, socket: Socket, ended: jest.Mock) => Promise<void>,
) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const settings = readSettings(`127.0.0.1:${(server.address() as AddressInfo).port}`, {});
  const ended = jest.fn();
  let connection!: ServerConnection;
  const connected = new Promise((resolve) => {
    const events = { connected: resolve, changed: () => {}, ended };
    connection = new ServerConnection(settings.servers[0]!, settings, undefined, events);
  });
  const [socket] = await once(server, 'connection');
  socket.on('error', () => {}).resume();
  socket.write(handshake);
  await connected;
  try {
    await body(connection, socket, ended);
  } finally {
    connection.end('the test is over');
    socket.destroy();
    server.close();
  }
}

it('reads thousands of ZooKeeper replies that arrive together', () =>
  withConnection(async (connection, socket, ended) => {
    const reads = Array.from({ length: 10_000 }, () => connection.read('/missing'));
    socket.write(Buffer.concat(reads.map((_, xid) => failure(xid, NO_NODE))));
    expect(new Set(await Promise.all(reads))).toEqual(new Set([undefined]));
    expect(ended).not.toHaveBeenCalled();
  }));

it('drops a ZooKeeper connection, not the process, on an error code that the client does not know', () =>
  withConnection(async (connection, socket, ended) => {
    const read = connection.read('/any');
    socket.write(failure(0, THROTTLED));
    await expect(read).rejects.toMatchObject({ code: 'CONNECTION_LOSS' });
    expect(ended).toHaveBeenCalledWith(expect.stringContaining('-127'), false);
  }));
