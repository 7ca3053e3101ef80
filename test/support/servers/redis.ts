import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { requirePrograms } from '../install.js';
import { freePort, HOST } from '../ports.js';
import { executable } from '../programs.js';
import { type Certificate, createCertificate } from './certificate.js';
import { TestNode } from './node.js';
import { serverOf, type TestServer } from './server.js';

export interface RedisServerOptions {
  /** More lines for the configuration file, such as `'maxmemory 1mb'`. */
  config?: string[];
  password?: string;
  /** Speaks only TLS, with a self-signed certificate. */
  tls?: boolean;
  flavour?: 'redis' | 'valkey';
}

export interface RedisNode extends TestNode {
  /** Sends one command on a connection of its own. */
  call<Reply = string>(command: string, ...args: (string | number)[]): Promise<Reply>;
  readonly tls?: Certificate;
}

export interface RedisServer extends TestServer, Pick<RedisNode, 'call' | 'tls'> {
  readonly nodes: RedisNode[];
}

export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  const node = await startRedisNode(options);
  const url = `${options.tls ? 'rediss' : 'redis'}://${credentials(options)}${HOST}:${node.port}`;
  const call: RedisNode['call'] = (...args) => node.call(...args);
  return { ...serverOf(url, [node]), nodes: [node], call, tls: node.tls };
}

export const credentials = ({ password }: RedisServerOptions): string =>
  password ? `:${encodeURIComponent(password)}@` : '';

export async function startRedisNode(
  { config = [], password, tls: useTls, flavour = 'redis' }: RedisServerOptions,
  role: 'server' | 'sentinel' | 'cluster' = 'server',
): Promise<RedisNode> {
  await requirePrograms(flavour, ...(useTls ? (['openssl'] as const) : []));
  const port = await freePort();
  const otherPorts = role === 'cluster' ? [await freePort()] : [];
  let tls: Certificate | undefined;

  const call = async <Reply>(command: string, ...args: (string | number)[]) => {
    const client = new Redis(port, HOST, {
      password,
      tls: tls && { ca: tls.ca },
      retryStrategy: () => null,
      enableReadyCheck: false,
      commandTimeout: 10_000,
      disconnectTimeout: 0,
    }).on('error', () => {});
    try {
      return (await client.call(command, ...args)) as Reply;
    } finally {
      client.disconnect();
    }
  };

  const node = await TestNode.start({
    name: flavour,
    port,
    otherPorts,
    configure({ folder, dataFolder }) {
      const lines = [`bind ${HOST}`, `dir "${dataFolder}"`, `port ${useTls ? 0 : port}`];
      // By default a primary waits 5 s for more replicas before it syncs the first.
      if (role !== 'sentinel') lines.push('repl-diskless-sync-delay 0');
      if (role === 'cluster') {
        lines.push('cluster-enabled yes', `cluster-port ${otherPorts[0]}`);
        lines.push(`cluster-config-file "${join(folder, 'nodes.conf')}"`);
      }
      if (password) {
        lines.push(`requirepass ${JSON.stringify(password)}`);
        lines.push(`masterauth ${JSON.stringify(password)}`);
      }
      if (useTls) {
        tls = createCertificate(folder);
        lines.push(`tls-port ${port}`, 'tls-auth-clients no');
        lines.push(`tls-cert-file "${tls.caFile}"`, `tls-key-file "${tls.keyFile}"`);
      }
      const file = join(folder, 'redis.conf');
      writeFileSync(file, [...lines, ...config, ''].join('\n'));
      return [
        executable(`${flavour}-server`),
        file,
        ...(role === 'sentinel' ? ['--sentinel'] : []),
      ];
    },
    // A refusal by the test's own access rules also shows that the server is up.
    isReady: () => call('PING').catch((error: Error) => /^(NO|WRONGPASS)/.test(error.message)),
  });
  return Object.assign(node, { call, tls });
}

/** Whether a replica acknowledges this primary's stream, which starts a while after it connects. */
export async function hasReplica(primary: RedisNode): Promise<boolean> {
  // Gives the replica something to acknowledge, and changes no data.
  await primary.call('EVAL', "redis.call('PUBLISH', 'probe', '')", 0);
  return /state=online,offset=[1-9]/.test(await primary.call('INFO', 'replication'));
}
