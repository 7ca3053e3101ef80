import type { Redis, RedisOptions } from 'ioredis';
import { withDeadline } from '../../../core/deadline.js';
import {
  addressOf,
  createClient,
  fetchCredentials,
  idleTimeoutFor,
  onError,
} from '../connection/dial.js';
import type { ServerSetup } from '../config/setup.js';

/** Connections to the nodes that a verifier asks. They open on demand. */
export class NodePool {
  private readonly clients = new Map<string, Redis>();

  constructor(private readonly setup: Pick<ServerSetup, 'credentials' | 'timeout'>) {}

  /** Resolves `undefined` if the node fails or is slow. */
  async ask<T>(node: RedisOptions, question: (client: Redis) => Promise<T>) {
    const address = addressOf(node);
    const client = this.clientFor(address, node);
    const exchange = async () => {
      if (client.status === 'wait') {
        Object.assign(client.options, (await fetchCredentials(this.setup))?.login);
        if (this.clients.get(address) === client) await client.connect();
      }
      return question(client);
    };
    const limit = idleTimeoutFor(this.setup.timeout) / 2;
    const answer = await withDeadline(exchange(), limit, () => undefined).catch(() => undefined);
    if (answer === undefined) {
      client.disconnect();
      if (this.clients.get(address) === client) this.clients.delete(address);
    }
    return answer;
  }

  disconnect(): void {
    for (const client of this.clients.values()) client.disconnect();
    this.clients.clear();
  }

  private clientFor(address: string, node: RedisOptions): Redis {
    const known = this.clients.get(address);
    if (known && known.status !== 'end') return known;
    const client = createClient(node, this.setup.timeout);
    onError(client);
    this.clients.set(address, client);
    return client;
  }
}
