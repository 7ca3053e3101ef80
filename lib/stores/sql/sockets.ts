import type { Socket } from 'node:net';

const GOODBYE_TIMEOUT = 250;

/** The sockets that a store has opened. Drivers would wait for ever for a silent server's goodbye. */
export class Sockets {
  private readonly open = new Set<Socket>();

  track(socket: Socket): Socket {
    this.open.add(socket);
    return socket.once('close', () => this.open.delete(socket));
  }

  async closeAfter(goodbyes: (Promise<unknown> | undefined)[]): Promise<void> {
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, GOODBYE_TIMEOUT);
      void Promise.allSettled(goodbyes.filter((goodbye) => goodbye !== undefined)).then(() => {
        clearTimeout(timer);
        resolve();
      });
    });
    for (const socket of this.open) socket.destroy();
  }
}
