import type { Finding } from '../../contract/store.js';

const warning = (message: string, remedy: string): Finding => ({
  severity: 'warning',
  message,
  remedy,
});

/** What is left where a server withholds something. The log and `doctor` use the same words. */
export const LIMITATIONS = {
  noRunId: warning(
    'Redis shows no run_id, so a restart or failover that keeps old data is recognized only by its empty script cache',
    'Allow INFO (+info) if you can. Guard writes with the fencing token or a conditional update',
  ),
  hiddenReplicas: warning(
    'Redis does not list its replicas, so grants wait only for those that WAIT reveals; if a failover goes to another, holders have restartGrace to reclaim their locks',
    'Allow INFO (+info) if you can, or set "replicas" to their number',
  ),
  noWait: warning(
    'Redis refuses WAIT, so grants do not wait for replicas; after a failover, holders have restartGrace to reclaim their locks',
    'Allow WAIT (+wait) if you can. Otherwise set restartGrace to the time that a process may need to reconnect',
  ),
};
