import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { requirePrograms } from '../install.js';
import { freePort, HOST } from '../ports.js';
import { executable } from '../programs.js';
import { TestNode } from './node.js';
import { postgresAt, type SqlServer, type SqlServerOptions, startPostgres } from './postgres.js';
import { serverOf, type TestServer } from './server.js';

/** PgBouncer in transaction mode, in front of `postgres` or of a PostgreSQL of its own. */
export async function startPgBouncer(
  postgres?: TestServer,
  { settings }: SqlServerOptions = {},
): Promise<SqlServer> {
  await requirePrograms('pgbouncer');
  const backend = postgres ?? (await startPostgres({ settings: { fsync: 'off' } }));
  const port = await freePort();
  const { url, query } = postgresAt(port);
  const node = await TestNode.start({
    name: 'pgbouncer',
    port,
    unprivileged: true,
    signals: { shutdown: 'SIGKILL', crash: 'SIGKILL' },
    configure({ folder }) {
      const all = {
        listen_addr: HOST,
        listen_port: port,
        unix_socket_dir: '',
        auth_type: 'any',
        pool_mode: 'transaction',
        server_login_retry: 1,
        ...settings,
      };
      const lines = [
        '[databases]',
        `* = host=${HOST} port=${backend.port} user=postgres`,
        '[pgbouncer]',
        ...Object.entries(all).map(([name, value]) => `${name} = ${value}`),
      ];
      const file = join(folder, 'pgbouncer.ini');
      writeFileSync(file, lines.join('\n'));
      return [executable('pgbouncer'), file];
    },
    isReady: () => query('SELECT 1'),
  });
  return { ...serverOf(url, postgres ? [node] : [node, ...backend.nodes]), query };
}
