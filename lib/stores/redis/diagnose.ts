import type { Redis } from 'ioredis';
import type { Finding } from '../../contract/store.js';
import { scoutFor } from './cluster-topology.js';
import { isDenied, redacted } from './faults.js';
import { scan, scanStep } from './inspector.js';
import { bareSettings, onError, patienceFor } from './link.js';
import type { Setup } from './options.js';
import { countReplicas, deniedCommands, parseInfo } from './server-info.js';
import type { Info } from './server-info.js';
import { isCluster } from './target.js';
import type { Template } from './target.js';

/** The store's own keys that never expire, also those of a store whose prefix extends ours. */
const PERMANENT = /~(fence|replicas)$/;

/** Uses connections of its own, since the store's refuse to open where the set-up is wrong. */
export async function diagnose(template: Template, setup: Setup): Promise<Finding[]> {
  if (!isCluster(template)) return examine(template, setup);
  const scout = scoutFor(template, [], setup.timeout);
  await scout.connect();
  const primaries = scout.nodes('master');
  scout.disconnect();
  const reports = primaries.map(async (node) => {
    const label = `${node.options.host}:${node.options.port}`;
    const findings = await examine(node, setup);
    return findings.map((finding) => ({ ...finding, message: `${label}: ${finding.message}` }));
  });
  return (await Promise.all(reports)).flat();
}

function examine(server: Redis, setup: Setup): Promise<Finding[]> {
  return visit(server, setup, async (client) => {
    const info = await unlessDenied(client.info().then(parseInfo));
    const strays = await unlessDenied(strayKeys(client, setup));
    return [
      await rights(client, setup, { info, scan: strays }),
      ...(info ? [eviction(info), replication(info, setup), persistence(info, setup)] : []),
      ...(strays ? [strayFinding(strays, server, setup)] : []),
    ];
  });
}

async function visit<T>(server: Redis, setup: Setup, work: (client: Redis) => Promise<T>) {
  const settings = { ...bareSettings(patienceFor(setup.timeout)), failoverDetector: false };
  const client = server.duplicate({ ...settings, commandTimeout: setup.timeout });
  let cause: unknown;
  onError(client, (error) => (cause ??= error));
  try {
    await client.connect();
    return await work(client);
  } catch (error) {
    throw redacted(cause ?? error);
  } finally {
    client.disconnect();
  }
}

async function unlessDenied<T>(reply: Promise<T>): Promise<T | undefined> {
  try {
    return await reply;
  } catch (error) {
    if (isDenied(error)) return undefined;
    throw error;
  }
}

const ok = (message: string): Finding => ({ severity: 'ok', message });

async function rights(client: Redis, { layout }: Setup, tried: object): Promise<Finding> {
  const name = `${layout.bases[0]}~rights`;
  const answers = await unlessDenied(
    Promise.all([
      deniedCommands(client, name),
      deniedCommands(client, name, ['evalsha 0 1 ?', 'wait 0 0']),
      deniedCommands(client, layout.channels, ['publish ? 0', 'subscribe ?']),
    ]),
  );
  const failed = Object.entries(tried).flatMap(([command, result]) => (result ? [] : [command]));
  const denied = [...(answers?.flat() ?? ['eval']), ...failed];
  if (denied.length === 0) return ok('The user has every right that locks need');
  const optional = ['publish', 'subscribe', 'scan'];
  const grants = denied.map((command) => `+${command}`).join(' ');
  return {
    severity: denied.every((command) => optional.includes(command)) ? 'warning' : 'error',
    message: `The user may not run ${denied.join(', ')} under the lock prefix`,
    remedy: `ACL SETUSER <user> ~${layout.prefix}* &${layout.prefix}* ${grants}`,
  };
}

function eviction({ maxmemory, maxmemory_policy: policy }: Info): Finding {
  if (policy === 'noeviction') return ok('Redis never evicts keys');
  return {
    severity: maxmemory === '0' ? 'warning' : 'error',
    message: `The eviction policy ${policy} drops held locks once maxmemory is reached`,
    remedy: 'CONFIG SET maxmemory-policy noeviction, or keep locks on a server that is not a cache',
  };
}

function replication(info: Info, { replicas }: Setup): Finding {
  const present = countReplicas(info);
  const connected = Number(info.connected_slaves);
  if (info.role !== 'master') {
    const remedy = 'Connect to the primary, or through Sentinel';
    return { severity: 'error', message: 'This server is a read-only replica', remedy };
  }
  if (present < (replicas ?? 0)) {
    const message = `Grants need ${replicas} replicas, but the primary has ${present} in sync`;
    return { severity: 'error', message, remedy: 'Restore the replicas, or lower "replicas"' };
  }
  if (present < connected) {
    const message = `Only ${present} of ${connected} replicas are in sync`;
    return { severity: 'warning', message, remedy: 'Check the replicas and their network' };
  }
  if (present > (replicas ?? present)) {
    const message = `Grants wait for ${replicas} of ${present} replicas, so a failover can lose them`;
    return { severity: 'warning', message, remedy: 'Leave the "replicas" option out' };
  }
  return ok(present > 0 ? `Grants wait for all replicas (${present})` : 'There are no replicas');
}

function persistence(info: Info, { restartGrace }: Setup): Finding {
  if (info.rdb_last_bgsave_status === 'err' || info.aof_last_write_status === 'err') {
    const message = 'The last write to disk failed, so Redis may refuse writes';
    return { severity: 'error', message, remedy: "Check the server's disk and log" };
  }
  const kept = info.aof_enabled === '1' ? 'is on' : 'is off, so a restart forgets recent locks';
  const message = `The append-only file ${kept}`;
  if (restartGrace > 0) return ok(`${message}; holders have ${restartGrace} ms to reclaim theirs`);
  return {
    severity: 'warning',
    message: `${message}; holders get no time to reclaim theirs`,
    remedy: 'Leave the "restartGrace" option out',
  };
}

/** The names under the prefix that never expire, and so block their locks for good. */
async function strayKeys(client: Redis, { layout }: Setup): Promise<string[]> {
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

function strayFinding(names: string[], server: Redis, setup: Setup): Finding {
  if (!setup.layout.prefix) return ok('With no prefix, keys were not checked for an expiry');
  if (names.length === 0) return ok('Every key under the prefix expires');
  const examples = names.slice(0, 5).map((name) => JSON.stringify(name));
  return {
    severity: 'error',
    message: `Keys with no expiry block their locks (${names.length}): ${examples.join(', ')}`,
    remedy: 'Delete them with doctor --fix, or give the store a prefix of its own',
    fix: () =>
      visit(server, setup, async (client) => {
        for (const name of names) await client.eval(REMOVE_IF_PERMANENT, 1, name);
      }),
  };
}
