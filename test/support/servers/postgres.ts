import { dirname, join } from 'node:path';
import { realpathSync } from 'node:fs';
import pg from 'pg';
import { requirePrograms } from '../install.js';
import { freePort, HOST } from '../ports.js';
import { executable } from '../programs.js';
import { TestNode } from './node.js';
import { serverOf, type TestServer } from './server.js';

export interface SqlServerOptions {
  /** Server settings, such as `{ max_connections: 20 }`. */
  settings?: Record<string, string | number>;
}

export interface SqlServer extends TestServer {
  /** Runs one statement as the administrator, on a connection of its own, and gives its rows. */
  query<Row = Record<string, unknown>>(sql: string, values?: unknown[]): Promise<Row[]>;
}

export const asFlags = (settings: SqlServerOptions['settings'] = {}): string[] =>
  Object.entries(settings).map(([name, value]) => `--${name}=${value}`);

export function postgresAt(port: number): Pick<SqlServer, 'url' | 'query'> {
  const url = `postgres://postgres@${HOST}:${port}/postgres`;
  const query = async <Row>(sql: string, values?: unknown[]) => {
    const client = new pg.Client(url).on('error', () => {});
    try {
      await client.connect();
      return (await client.query(sql, values)).rows as Row[];
    } finally {
      await client.end();
    }
  };
  return { url, query };
}

export async function startPostgres({ settings }: SqlServerOptions = {}): Promise<SqlServer> {
  await requirePrograms('postgres');
  const initdb = realpathSync(executable('initdb'));
  const port = await freePort();
  const { url, query } = postgresAt(port);
  const node = await TestNode.start({
    name: 'postgres',
    port,
    unprivileged: true,
    // SIGQUIT is PostgreSQL's own crash: unlike SIGKILL, it takes the backends along.
    signals: { shutdown: 'SIGINT', crash: 'SIGQUIT' },
    configure: ({ dataFolder }) => [
      join(dirname(initdb), 'postgres'),
      ...['-D', dataFolder],
      ...asFlags({ port, listen_addresses: HOST, unix_socket_directories: '', ...settings }),
    ],
    initialize: (node) =>
      node.exec(initdb, [
        ...['-D', node.dataFolder, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8'],
        ...['--no-locale', '--no-sync'],
      ]),
    isReady: () => query('SELECT 1'),
  });
  return { ...serverOf(url, [node]), query };
}
