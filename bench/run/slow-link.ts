import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { HOST } from '../../test/support/ports.js';

const DELAY = 1;

/** While chunks are on their way, the proxy looks for new ones this often, in ms. */
const NAP = 0.05;

/**
 * A proxy that delays each chunk by 1 ms. Timers count whole milliseconds, so with them a sender of
 * few large chunks would meet a slower link than one whose many small ones keep the proxy awake.
 */
export async function startSlowLink(target: number): Promise<{ port: number; stop(): void }> {
  const travelling: { to: Socket; chunk: Buffer; due: number }[] = [];
  const neverNotified = new Int32Array(new SharedArrayBuffer(4));
  const sockets = new Set<Socket>();

  function deliver(): void {
    Atomics.wait(neverNotified, 0, 0, Math.min(NAP, travelling[0]!.due - performance.now()));
    while (travelling[0] && travelling[0].due <= performance.now()) {
      const { to, chunk } = travelling.shift()!;
      to.write(chunk);
    }
    if (travelling.length > 0) setImmediate(deliver);
  }

  function relay(from: Socket, to: Socket): void {
    sockets.add(from);
    from.on('error', () => from.destroy()).on('close', () => to.destroy());
    from.on('data', (chunk: Buffer) => {
      const due = performance.now() + DELAY;
      if (travelling.push({ to, chunk, due }) === 1) setImmediate(deliver);
    });
  }

  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: HOST, port: target, noDelay: true });
    relay(client, upstream);
    relay(upstream, client);
  });
  await once(server.listen(0, HOST), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    stop() {
      server.close();
      sockets.forEach((socket) => socket.destroy());
    },
  };
}
