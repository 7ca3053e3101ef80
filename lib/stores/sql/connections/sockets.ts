import type { Socket } from 'node:net';
import { withDeadline } from '../../../core/deadline.js';

const CLOSE_TIMEOUT = 250;

/** The sockets that a store has opened. Drivers would wait for ever for a silent server to close them. */
export class Sockets {
  private readonly open = new Set<Socket>();

  track(socket: Socket): Socket {
    this.open.add(socket);
    return socket.once('close', () => this.open.delete(socket));
  }

  async closeAfter(pending: Promise<unknown>[]): Promise<void> {
    await withDeadline(Promise.allSettled(pending), CLOSE_TIMEOUT, () => undefined);
    for (const socket of this.open) socket.destroy();
  }
}
