import type { Socket } from 'node:net';
import type { Client } from 'node-zookeeper-client';
import type { Server } from './settings.js';

/** The private parts of node-zookeeper-client 1.1 that we rely on. No other file touches any. */
interface ConnectionManager {
  socket: Socket;
  zxid: Buffer;
  pendingBuffer: Buffer | null;
  connectTimeoutHandler: NodeJS.Timeout;
  connect(): void;
  findNextServer(use: (server: Server) => void): void;
  onSocketData(chunk: Buffer): void;
}

export interface Wire {
  readonly socket: Socket;
  /** The zxid in the header of the latest reply. For a write, that is the write's own. */
  lastZxid(): Buffer;
}

/**
 * Connects a client to one server, once. Its own reconnection is unsafe: it keeps half a reply from
 * the old socket, sends requests ahead of its credentials, and waits for ever on a frozen server.
 */
export function connectOnce(client: Client, server: Server): Wire {
  const manager = (client as unknown as { connectionManager: ConnectionManager }).connectionManager;
  guardReceiving(manager);
  manager.findNextServer = (use) => use(server);
  manager.connect();
  manager.connect = () => undefined;
  clearTimeout(manager.connectTimeoutHandler);
  return { socket: manager.socket, lastZxid: () => manager.zxid };
}

function guardReceiving(manager: ConnectionManager): void {
  const receive = manager.onSocketData.bind(manager);
  const unread: Buffer[] = [];
  manager.onSocketData = (chunk) => {
    // The client recurses, with an empty chunk, for each further reply in its buffer. A burst of
    // replies would overflow the stack, so we loop instead.
    if (chunk.length === 0) {
      unread.push(manager.pendingBuffer as Buffer);
      manager.pendingBuffer = null;
      return;
    }
    try {
      for (let next: Buffer | undefined = chunk; next; next = unread.pop()) receive(next);
    } catch (error) {
      // An error code newer than the client would otherwise end the process.
      manager.socket.destroy(error as Error);
    }
  };
}
