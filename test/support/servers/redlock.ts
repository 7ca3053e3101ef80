import { addresses } from '../ports.js';
import { credentials, type RedisNode, type RedisServerOptions, startRedisNode } from './redis.js';
import { serverOf, type TestServer, times } from './server.js';

export interface RedlockServer extends TestServer {
  readonly nodes: RedisNode[];
  /** One `redis://` URL for each node. */
  readonly urls: string[];
}

/** Independent Redis servers. */
export async function startRedlockNodes(
  count = 3,
  options: Omit<RedisServerOptions, 'tls'> = {},
): Promise<RedlockServer> {
  const nodes = await times(count, () => startRedisNode(options));
  return {
    ...serverOf(`redlock://${credentials(options)}${addresses(nodes)}`, nodes),
    nodes,
    urls: nodes.map((node) => `redis://${credentials(options)}${addresses([node])}`),
  };
}
