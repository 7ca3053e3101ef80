import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createConnection } from 'mysql2/promise';
import { requirePrograms } from '../install.js';
import { freePort, HOST } from '../ports.js';
import { executable, PREFERRED_PROGRAMS } from '../programs.js';
import { TestNode } from './node.js';
import { asFlags, type SqlServer, type SqlServerOptions } from './postgres.js';
import { serverOf } from './server.js';

const isMysql = existsSync(join(PREFERRED_PROGRAMS ?? '', 'mysqld'));

/** The server that `startMysql` starts. */
export const MYSQL_NAME = isMysql ? 'MySQL' : 'MariaDB';

/** MariaDB, or MySQL where the preferred programs hold it, with an empty database named `app`. */
export async function startMysql({ settings }: SqlServerOptions = {}): Promise<SqlServer> {
  await requirePrograms('mysql');
  const port = await freePort();
  const root = `mysql://root@${HOST}:${port}`;
  const run = async <Row>(url: string, sql: string, values?: unknown[]) => {
    const connection = await createConnection(url);
    try {
      return (await connection.query(sql, values))[0] as Row[];
    } finally {
      await connection.end();
    }
  };
  // A starting server deletes the temporary tables in its tmpdir, even those of other servers.
  const paths = ({ folder, dataFolder }: TestNode) => [
    '--no-defaults',
    ...asFlags({ datadir: dataFolder, tmpdir: folder }),
  ];
  const node = await TestNode.start({
    name: MYSQL_NAME.toLowerCase(),
    port,
    unprivileged: true,
    configure: (node) => [
      executable(isMysql ? 'mysqld' : 'mariadbd'),
      ...paths(node),
      // MySQL's only account is root@localhost, and its X protocol would listen on a fixed port.
      ...(isMysql ? ['--mysqlx=OFF', '--skip-log-bin'] : ['--skip-name-resolve']),
      ...asFlags({ port, bind_address: HOST, socket: join(node.folder, 'socket'), ...settings }),
    ],
    initialize: (node) =>
      isMysql
        ? node.exec(executable('mysqld'), [...paths(node), '--initialize-insecure'])
        : node.exec(executable('mariadb-install-db'), [
            ...paths(node),
            ...[
              '--auth-root-authentication-method=normal',
              '--skip-test-db',
              '--skip-name-resolve',
            ],
          ]),
    isReady: () => run(root, 'CREATE DATABASE IF NOT EXISTS app'),
  });
  const url = `${root}/app`;
  return { ...serverOf(url, [node]), query: (sql, values) => run(url, sql, values) };
}
