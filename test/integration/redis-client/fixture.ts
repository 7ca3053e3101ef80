import { createLockService, type LockService, type LockStore } from 'nestjs-distributed-lock';
import { hasReplica, type RedisNode } from '../../support/servers/redis.js';
import { until } from '../../support/until.js';
import { afterTest, proxyTo, redis } from '../redis/fixture.js';

export const eager = { restartGrace: 0 };

/** A primary, and a replica that follows it through a proxy. */
export async function replicated() {
  const primary = await redis();
  const stream = await proxyTo(primary.port);
  const replica = await redis({ config: [`replicaof 127.0.0.1 ${stream.port}`] });
  await until(() => hasReplica(primary.nodes[0]));
  return { primary, stream, replica };
}

/** Forces a full resync, whose loading takes some seconds. Resolves when the loading has begun. */
export async function reload(replica: RedisNode, primary: RedisNode): Promise<void> {
  const fill = "for i = 1, 4000 do redis.call('SET', KEYS[1] .. i, string.rep('x', 500)) end";
  await replica.call('CONFIG', 'SET', 'key-load-delay', 1000);
  await replica.call('CONFIG', 'SET', 'loading-process-events-interval-bytes', 1024);
  replica.freeze();
  await primary.call('CLIENT', 'KILL', 'TYPE', 'replica');
  // The keys overflow the backlog. On Cluster, one of the tags belongs to this primary.
  let tag = 0;
  await until(() => primary.call('EVAL', fill, 1, `{${tag++}}`).then(() => true), { interval: 0 });
  replica.thaw();
  await until(() => isLoading(replica));
}

export const isLoading = async (node: RedisNode) => /\nloading:1/.test(await node.call('INFO'));

export function serviceOn(store: LockStore, storeTimeout = 6000) {
  const settings = { storeTimeout, logger: false, breaker: false, shutdownTimeout: 0 } as const;
  return afterTest(createLockService({ store, ...settings }), (locks) => locks.close());
}

export function warningsOf(locks: LockService): string[] {
  const warnings: string[] = [];
  locks.events.on('warning', (message) => warnings.push(message));
  return warnings;
}

export const problemsOf = async (locks: LockService) =>
  (await locks.diagnose()).filter(({ severity }) => severity !== 'ok');

export const mentioning = (text: string, severity = 'warning') =>
  expect.objectContaining({ severity, message: expect.stringContaining(text) });
