import type { Finding } from '../../contract/store.js';
import { clientFindings, examineServers, ok } from '../redis-client/diagnose.js';
import type { ExaminedServer } from '../redis-client/diagnose.js';
import { ifAvailable } from '../redis-client/errors.js';
import { scan, scanStep } from '../redis-client/scan.js';
import type { Info } from '../redis-client/server-info.js';
import type { RawClient, Template } from '../redis-client/target.js';
import type { Setup } from './options.js';

/** The store's own keys that never expire, also those of a store whose prefix extends ours. */
const PERMANENT = /~(fence|replicas|run)$/;

export function diagnose(template: Template, setup: Setup): Promise<Finding[]> {
  return examineServers(template, setup, async (server) => {
    const { client, info } = server;
    const strays = await ifAvailable(strayKeys(client, setup));
    return [
      ...(await clientFindings(server, setup)),
      ...(info ? [eviction(info)] : []),
      ...(strays ? [strayFinding(strays, server, setup)] : []),
    ];
  });
}

function eviction({ maxmemory, maxmemory_policy: policy }: Info): Finding {
  if (policy === 'noeviction') return ok('Redis never evicts keys');
  return {
    severity: maxmemory === '0' ? 'warning' : 'error',
    message: `The eviction policy ${policy} drops held locks once maxmemory is reached`,
    remedy: 'CONFIG SET maxmemory-policy noeviction, or keep locks on a server that is not a cache',
  };
}

/** The names under the prefix that never expire, and so block their locks for good. */
async function strayKeys(client: RawClient, { layout }: Setup): Promise<string[]> {
  // Without a prefix, there is no telling them from the user's other data.
  if (!layout.prefix) return [];
  const strays = new Set<string>();
  for await (const page of scan((...step) => scanStep(client, ...step), layout.pattern(''))) {
    const names = page.filter((name) => !PERMANENT.test(name));
    const timesLeft = await Promise.all(names.map((name) => client.pttl(name)));
    for (const [index, name] of names.entries()) if (timesLeft[index] === -1) strays.add(name);
  }
  return [...strays];
}

/** The name may have become a real lock since the scan. */
const REMOVE_IF_PERMANENT =
  "if redis.call('PTTL', KEYS[1]) == -1 then redis.call('UNLINK', KEYS[1]) end";

function strayFinding(names: string[], { reconnect }: ExaminedServer, setup: Setup): Finding {
  if (!setup.layout.prefix) return ok('With no prefix, keys were not checked for an expiry');
  if (names.length === 0) return ok('Every key under the prefix expires');
  const examples = names.slice(0, 5).map((name) => JSON.stringify(name));
  return {
    severity: 'error',
    message: `Keys with no expiry block their locks (${names.length}): ${examples.join(', ')}`,
    remedy: 'Delete them with doctor --fix, or give the store a prefix of its own',
    fix: () =>
      reconnect(async (client) => {
        for (const name of names) await client.eval(REMOVE_IF_PERMANENT, 1, name);
      }),
  };
}
