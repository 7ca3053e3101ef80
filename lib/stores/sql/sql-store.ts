import type { LockStore, StoreContext } from '../../contract/store.js';
import type { Dialect, Driver } from './dialect.js';
import { LeaseConnection } from './lease-connection.js';
import { RowLockConnection } from './row-lock/row-lock-connection.js';
import type { Settings } from './settings.js';

export function sqlStore(
  dialect: Dialect,
  settings: Settings,
  openDriver: (context: StoreContext) => Driver,
): LockStore {
  const locksRows = settings.strategy === 'row-lock';
  return {
    kind: dialect.kind,
    tokenOffset: settings.tokenOffset,
    capabilities: {
      fifo: true,
      fencing: true,
      readLocks: true,
      semaphores: true,
      // A lock cannot both outlast a crash and end with it.
      holdAtLeast: !locksRows,
      sessionBound: locksRows,
    },
    connect(context) {
      const driver = openDriver(context);
      const leases = (context: StoreContext) =>
        new LeaseConnection(driver, dialect, settings, context);
      return locksRows
        ? new RowLockConnection(leases, settings.poolSize, context)
        : leases(context);
    },
  };
}
