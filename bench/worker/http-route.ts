import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import type { Endpoint } from '../protocol.js';
import type { Locked } from './contender.js';

/** Calls a route of the sample shop. The work follows the response, so the wait is the request. */
export async function httpRoute({ url }: Endpoint, route: string): Promise<Locked> {
  const env = { ...process.env, LOCK_STORE_URL: url };
  const shop = fork(new URL('shop.js', import.meta.url), { env });
  shop.on('exit', () => process.exit(1));
  const [address] = (await once(shop, 'message')) as [string];
  const { hostname, port } = new URL(address);
  const agent = new Agent({ keepAlive: true });

  const request = (path: string) =>
    new Promise<void>((resolve, reject) => {
      get({ hostname, port, agent, path }, (response) => {
        if (response.statusCode !== 200) reject(new Error(`HTTP ${response.statusCode}`));
        response.resume().on('end', resolve);
      }).on('error', reject);
    });
  return (id, work) => request(route + id).then(work);
}
