import type { Redis } from 'ioredis';
import type { Finding } from '../../contract/store.js';
import { bareSettings, idleTimeoutFor, onError } from './connection.js';
import { isDenied, redacted } from './errors.js';
import { countReplicas, deniedCommands, parseInfo } from './server-info.js';
import type { Info } from './server-info.js';
import type { ClientSetup } from './setup.js';
import { isCluster } from './target.js';
import type { Template } from './target.js';
import { discoveryClient } from './topology/cluster-topology.js';

/** One primary, for as long as `doctor` examines it. */
export interface ExaminedServer {
  readonly client: Redis;
  /** Unset where INFO is refused. */
  readonly info: Info | undefined;
  /** Runs `work` on a new connection, for a fix that is applied later. */
  readonly reconnect: <T>(work: (client: Redis) => Promise<T>) => Promise<T>;
}

/** Uses connections of its own, since the store's refuse to open where the set-up is wrong. */
export async function examineServers(
  template: Template,
  setup: ClientSetup,
  examine: (server: ExaminedServer) => Promise<Finding[]>,
): Promise<Finding[]> {
  const examineOne = (node: Redis) => {
    const reconnect = <T>(work: (client: Redis) => Promise<T>) => withClient(node, setup, work);
    return reconnect(async (client) =>
      examine({ client, info: await unlessDenied(client.info().then(parseInfo)), reconnect }),
    );
  };
  if (!isCluster(template)) return examineOne(template);
  const discovery = discoveryClient(template, [], setup.timeout);
  await discovery.connect();
  const primaries = discovery.nodes('master');
  discovery.disconnect();
  const reports = primaries.map(async (node) => {
    const label = `${node.options.host}:${node.options.port}`;
    const findings = await examineOne(node);
    return findings.map((finding) => ({ ...finding, message: `${label}: ${finding.message}` }));
  });
  return (await Promise.all(reports)).flat();
}

/** The findings on rights, replicas and restarts. */
export async function clientFindings({ client, info }: ExaminedServer, setup: ClientSetup) {
  const scan = await unlessDenied(client.scan(0, 'COUNT', 1));
  return [
    await rights(client, setup, { info, scan }),
    ...(info ? [replication(info, setup), persistence(info, setup)] : []),
  ];
}

async function withClient<T>(
  server: Redis,
  setup: ClientSetup,
  work: (client: Redis) => Promise<T>,
) {
  const settings = { ...bareSettings(idleTimeoutFor(setup.timeout)), failoverDetector: false };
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

export async function unlessDenied<T>(reply: Promise<T>): Promise<T | undefined> {
  try {
    return await reply;
  } catch (error) {
    if (isDenied(error)) return undefined;
    throw error;
  }
}

export const ok = (message: string): Finding => ({ severity: 'ok', message });

async function rights(
  client: Redis,
  { prefix, shardKeys, channel, scriptCommands }: ClientSetup,
  tried: object,
): Promise<Finding> {
  const name = `${shardKeys[0]}~rights`;
  const answers = await unlessDenied(
    Promise.all([
      deniedCommands(client, name, scriptCommands),
      deniedCommands(client, name, ['evalsha 0 1 ?', 'wait 0 0']),
      deniedCommands(client, channel, ['publish ? 0', 'subscribe ?']),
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
    remedy: `ACL SETUSER <user> ~${prefix}* &${prefix}* ${grants}`,
  };
}

function replication(info: Info, { replicas }: ClientSetup): Finding {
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

function persistence(info: Info, { restartGrace }: ClientSetup): Finding {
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
