import type { Finding } from '../../../contract/store.js';
import type { Database } from '../database.js';
import { expecting, writable } from '../diagnose.js';

export async function diagnosePostgres(database: Database): Promise<Finding[]> {
  const { rows } = await database.query(`
    SELECT current_setting('transaction_read_only'), current_setting('fsync'),
      current_setting('autovacuum'), current_setting('synchronous_standby_names'),
      current_setting('synchronous_commit'), (SELECT count(*) FROM pg_stat_replication)`);
  const [readOnly, fsync, autovacuum, standbyNames, commit, replicas] = rows.flat().map(String);
  const waitsForReplica = standbyNames !== '' && commit !== 'local';
  return [
    writable(readOnly === 'off'),
    expecting(fsync === 'on', 'Locks survive a crash of the server', {
      severity: 'warning',
      message: 'With fsync off, a crash of the server can lose held locks',
      remedy: 'Set fsync = on.',
    }),
    expecting(replicas === '0' || waitsForReplica, 'No replica is fed asynchronously only', {
      severity: 'warning',
      message: 'Replication is asynchronous, so a failover can lose held locks',
      remedy: 'Set synchronous_standby_names, or check fencing tokens where you write.',
    }),
    expecting(autovacuum === 'on', 'Autovacuum is on', {
      severity: 'warning',
      message: 'With autovacuum off, the space of deleted rows is never reused',
      remedy: 'Set autovacuum = on.',
    }),
  ];
}
