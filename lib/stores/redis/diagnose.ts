import type { Finding } from '../../contract/store.js';
import { clientFindings, examineServers, ok, problem } from '../redis-client/diagnose.js';
import type { ExaminedServer } from '../redis-client/diagnose.js';
import { ifAvailable } from '../redis-client/errors.js';
import type { Info } from '../redis-client/commands/server-info.js';
import type { Template } from '../redis-client/config/target.js';
import { lua } from './lua.generated.js';
import type { Setup } from './options.js';
import { tryLocks } from './trial.js';
import type { Connect } from './trial.js';

export async function diagnose(
  template: Template,
  setup: Setup,
  connect: Connect,
): Promise<Finding[]> {
  const findings = await examineServers(template, setup, async (server) => [
    ...(await clientFindings(server, setup)),
    eviction(server.info ?? {}, setup),
    ...(await subscriptions(server)),
  ]);
  return [...findings, await tryLocks(setup, connect)];
}

function eviction({ maxmemory, maxmemory_policy: policy }: Info, { restartGrace }: Setup): Finding {
  if (!policy) return ok('The eviction policy is hidden; holders reclaim any lock that is evicted');
  if (!policy.startsWith('allkeys') || maxmemory === '0') {
    return ok(
      `Redis cannot evict the locks (${policy}${maxmemory === '0' ? ', no maxmemory' : ''})`,
    );
  }
  const outcome =
    restartGrace > 0
      ? `Holders reclaim theirs, but grants pause for ${restartGrace} ms and tickets are lost`
      : 'With no restartGrace, others may take them before their holders reclaim';
  return problem(
    restartGrace > 0 ? 'warning' : 'error',
    `The eviction policy ${policy} can drop the locks. ${outcome}`,
    'CONFIG SET maxmemory-policy volatile-lru, or noeviction',
  );
}

async function subscriptions({ client, key }: ExaminedServer): Promise<Finding[]> {
  if (await ifAvailable(client.eval(lua.subscriptions, 1, key))) return [];
  const message =
    'Redis refuses PUBSUB in scripts, so each hand-over costs a round trip more, and processes ' +
    'of release 0.1.0 go unnoticed';
  return [problem('warning', message, 'Allow +pubsub|numsub +pubsub|channels if you can')];
}
