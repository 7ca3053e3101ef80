import type { Finding } from '../../../contract/store.js';
import type { Database } from '../database.js';
import { expecting, writable } from '../diagnose.js';

export async function diagnoseMysql(database: Database): Promise<Finding[]> {
  const { rows } = await database.query(`
    SHOW VARIABLES WHERE Variable_name IN ('read_only', 'log_bin',
      'innodb_flush_log_at_trx_commit', 'rpl_semi_sync_master_enabled',
      'rpl_semi_sync_source_enabled')`);
  const setting = Object.fromEntries(rows.map(([name, value]) => [String(name), String(value)]));
  const waitsForReplica = [
    setting.rpl_semi_sync_master_enabled,
    setting.rpl_semi_sync_source_enabled,
  ].includes('ON');
  return [
    writable(setting.read_only === 'OFF'),
    expecting(
      setting.innodb_flush_log_at_trx_commit === '1',
      'Locks survive a crash of the server',
      {
        severity: 'warning',
        message: 'Commits are not flushed, so a crash of the server can lose held locks',
        remedy: 'Set innodb_flush_log_at_trx_commit = 1.',
      },
    ),
    expecting(
      setting.log_bin === 'OFF' || waitsForReplica,
      'No replica is fed asynchronously only',
      {
        severity: 'warning',
        message: 'Any replicas are fed asynchronously, so a failover to one can lose held locks',
        remedy: 'Turn on semi-synchronous replication, or check fencing tokens where you write.',
      },
    ),
  ];
}
