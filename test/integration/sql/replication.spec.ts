import { HOST } from '../../support/ports.js';
import type { SqlServer } from '../../support/servers/postgres.js';
import { times } from '../../support/servers/server.js';
import { until } from '../../support/until.js';
import { MYSQL, useDatabase } from './databases.js';

// A replica runs each statement of such a log again, under its own server_id.
describe(`${MYSQL.name} with a statement-based binary log`, () => {
  const settings = { ...MYSQL.withoutFsync, log_bin: 'binlog', binlog_format: 'STATEMENT' };
  const db = useDatabase(MYSQL, { ...settings, server_id: 1 });
  let replica: SqlServer;
  beforeAll(async () => {
    replica = await MYSQL.start({ settings: { ...settings, server_id: 2 } });
  });
  afterAll(() => replica?.stop());

  it('gives its replica the same rows', async () => {
    const [{ version }] = (await replica.query('SELECT VERSION() AS version')) as [any];
    const [source, change, start] = /MariaDB/.test(version)
      ? ['MASTER', 'MASTER', 'SLAVE']
      : ['SOURCE', 'REPLICATION SOURCE', 'REPLICA'];
    const [log] = (await db.server.query('SHOW BINARY LOGS')).slice(-1);
    await replica.query(`CHANGE ${change} TO ${source}_HOST = '${HOST}', ${source}_USER = 'root',
      ${source}_PORT = ${db.server.port}, ${source}_LOG_FILE = '${log!.Log_name}',
      ${source}_LOG_POS = ${log!.File_size}`);
    await replica.query(`START ${start}`);

    const [a, b] = [db.locks(), db.locks()];
    await times(20, (index) => (index % 2 ? a : b).withLock(`key:${index % 5}`, () => {}));
    await a.acquire('held');
    const rows = `SELECT lock_key, version, state FROM ${db.table} ORDER BY lock_key`;
    const written = JSON.stringify(await db.server.query(rows));
    const error = async () => (await replica.query(`SHOW ${start} STATUS`))[0]!.Last_Error;
    await until(
      async () => (await error()) || JSON.stringify(await replica.query(rows)) === written,
    );
    expect(await error()).toBe('');
  });
});
