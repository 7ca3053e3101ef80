import type { Redis, RedisOptions } from 'ioredis';
import type { Finding } from '../../contract/store.js';
import { addressOf, closedEarly, withClient } from './connection/dial.js';
import { ifAvailable, redacted } from './errors.js';
import { deniedCommands, describeDenial } from './connection/handshake.js';
import { LIMITATIONS } from './limitations.js';
import { isSilent, isSyncing } from './replication/census.js';
import { COUNTING_WAIT } from './replication/replicas.js';
import { listReplicas, readInfo } from './commands/server-info.js';
import type { Info } from './commands/server-info.js';
import type { ClientSetup, ServerSetup } from './config/setup.js';
import { isCluster } from './config/target.js';
import type { Template } from './config/target.js';
import { discoverCluster } from './topology/discovery.js';

/** One server, for as long as `doctor` examines it. */
export interface ExaminedServer {
  readonly client: Redis;
  /** A key that this server serves. */
  readonly key: string;
  /** Unset where INFO is denied or renamed. */
  readonly info: Info | undefined;
  /** The scripts' commands that are refused. */
  readonly denied: string[];
  /** Runs `work` on a new connection, for a fix that is applied later. */
  readonly reconnect: <T>(work: (client: Redis) => Promise<T>) => Promise<T>;
}

export const ok = (message: string): Finding => ({ severity: 'ok', message });

export const problem = (
  severity: 'warning' | 'error',
  message: string,
  remedy: string,
): Finding => ({ severity, message, remedy });

export const labelled = (label: string, findings: Finding[]): Finding[] =>
  findings.map((finding) => ({ ...finding, message: `${label}: ${finding.message}` }));

/** Examines each primary that serves a shard. */
export async function examineServers(
  template: Template,
  setup: ClientSetup,
  examine: (server: ExaminedServer) => Promise<Finding[]>,
): Promise<Finding[]> {
  const { shardKeys } = setup;
  if (!isCluster(template)) return examineServer(template.options, shardKeys[0]!, setup, examine);
  const map = await discoverCluster(template, [], setup).catch((error: unknown) => {
    throw redacted(error);
  });
  const reports = map.primaries.map(async (node) => {
    const key = shardKeys.find((shardKey) => map.primaryOf(shardKey) === node);
    return key ? labelled(addressOf(node), await examineServer(node, key, setup, examine)) : [];
  });
  return (await Promise.all(reports)).flat();
}

/** Uses a connection of its own, since the store's refuse to open where the set-up is wrong. */
export function examineServer(
  node: RedisOptions,
  key: string,
  setup: ServerSetup,
  examine: (server: ExaminedServer) => Promise<Finding[]>,
): Promise<Finding[]> {
  const reconnect = <T>(work: (client: Redis) => Promise<T>) => withClient(node, setup, work);
  return reconnect(async (client) => {
    const commands = [...setup.scriptCommands, 'evalsha 0 1 ?'];
    const denied = await deniedCommands(client, `${key}~run`, commands);
    const info = await readInfo(client).catch((error: unknown) => {
      throw client.status === 'end' ? closedEarly(client) : error;
    });
    return examine({ client, key, info, denied, reconnect });
  });
}

/** The findings on rights and restarts, which hold for any server. */
export function serverFindings(server: ExaminedServer, setup: ServerSetup) {
  const { info, denied } = server;
  const grant = (commands: string[]) =>
    `ACL SETUSER <user> ~${setup.prefix}* ${commands.map((name) => `+${name}`).join(' ')}`;
  const findings: Finding[] = [
    denied.length > 0
      ? problem('error', describeDenial(denied), grant(denied))
      : ok("The user may run every command of the store's scripts"),
  ];
  if (!info?.run_id) findings.push(LIMITATIONS.noRunId);
  if (info?.role === 'slave') {
    const remedy = 'Connect to the primary, or through Sentinel';
    findings.push(problem('error', 'This server is a read-only replica', remedy));
  }
  return [...findings, persistence(info ?? {}, setup)];
}

/** Those, and the findings on notifications and replicas. */
export async function clientFindings(server: ExaminedServer, setup: ClientSetup) {
  return [
    ...serverFindings(server, setup),
    await notifications(server, setup),
    ...(server.info?.role === 'slave' ? [] : await replication(server, setup)),
  ];
}

async function notifications(server: ExaminedServer, setup: ClientSetup): Promise<Finding> {
  // Nobody else listens here, so the trial disturbs no session.
  const channel = `${setup.channel}:doctor`;
  const replies = {
    PUBLISH: await ifAvailable(server.client.publish(channel, '')),
    SUBSCRIBE: await server.reconnect((client) => ifAvailable(client.subscribe(channel))),
  };
  const refused = Object.entries(replies).flatMap(([name, reply]) =>
    reply === undefined ? name : [],
  );
  if (refused.length === 0) return ok('Waiters are notified of releases');
  return {
    severity: 'warning',
    message: `Redis refuses ${refused.join(' and ')}, so waiters have to poll`,
    remedy: `ACL SETUSER <user> &${setup.prefix}* +publish +subscribe, and do not rename them`,
  };
}

async function replication({ client, info }: ExaminedServer, { replicas: pinned }: ClientSetup) {
  const listed = listReplicas(info ?? {});
  if (listed?.length === 0 && !pinned) return [ok('There are no replicas')];
  const answering = await ifAvailable(listed ? client.wait(0, 1) : client.wait(...COUNTING_WAIT));
  const hidden = listed || pinned !== undefined ? [] : [LIMITATIONS.hiddenReplicas];
  if (answering === undefined) {
    if (!pinned) return [LIMITATIONS.noWait];
    const message = 'Redis refuses WAIT, which the "replicas" option needs';
    return [problem('error', message, 'Allow WAIT (+wait), or leave the option out')];
  }
  // An offset of 0 is up to date if nothing has been written.
  const isEmpty = info?.master_repl_offset === '0';
  const inSync =
    listed?.filter((one) => (isEmpty ? one.isOnline : !isSyncing(one)) && !isSilent(one)).length ??
    answering;
  return [...hidden, replicaCount(inSync, listed?.length ?? inSync, pinned)];
}

function replicaCount(inSync: number, connected: number, pinned: number | undefined): Finding {
  if (inSync < (pinned ?? 0)) {
    const message = `Grants need ${pinned} replicas, but the primary has ${inSync} in sync`;
    return problem('error', message, 'Restore the replicas, or lower "replicas"');
  }
  if (inSync < connected) {
    const message = `Only ${inSync} of ${connected} replicas are in sync; after a failover to another, holders have restartGrace to reclaim their locks`;
    return problem('warning', message, 'Check the replicas and their network');
  }
  if (inSync > (pinned ?? inSync)) {
    const message = `Grants wait for ${pinned} of ${inSync} replicas, so a failover can lose them`;
    return problem('warning', message, 'Leave the "replicas" option out');
  }
  return ok(inSync > 0 ? `Grants wait for all replicas (${inSync})` : 'No replica acknowledges');
}

function persistence(info: Info, { restartGrace }: ServerSetup): Finding {
  if (info.rdb_last_bgsave_status === 'err' || info.aof_last_write_status === 'err') {
    const message = 'The last write to disk failed, so Redis may refuse writes';
    return problem('error', message, "Check the server's disk and log");
  }
  const risk =
    info.aof_enabled === '1' ? 'The append-only file is on' : 'A restart may forget locks';
  if (restartGrace > 0) return ok(`${risk}; holders have ${restartGrace} ms to reclaim theirs`);
  const message = `${risk}; holders get no time to reclaim theirs`;
  return problem('warning', message, 'Leave the "restartGrace" option out');
}
