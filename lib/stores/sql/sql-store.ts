import type { LockStore, StoreContext, StoreRecipe } from '../../contract/store.js';
import type { Driver } from './connections/driver.js';
import type { Dialect } from './dialect.js';
import { LeaseConnection } from './lease-connection.js';
import { RowLockConnection } from './row-lock/row-lock-connection.js';
import type { Settings } from './settings.js';

export function sqlStore(
  dialect: Dialect,
  settings: Settings,
  openDriver: (context: StoreContext) => Driver,
  args: [database: unknown, options: object],
): LockStore {
  const locksRows = settings.strategy === 'row-lock';
  const { kind } = dialect;
  const recipe: StoreRecipe = {
    file: `stores/sql/${kind}/index.js`,
    factory: `${kind}Store`,
    args,
  };
  return {
    kind,
    tokenOffset: settings.tokenOffset,
    capabilities: {
      fifo: true,
      fencing: true,
      readLocks: true,
      semaphores: true,
      holdAtLeast: true,
      sessionBound: locksRows,
    },
    // A pool cannot be passed to another thread, and neither can a row lock.
    recipe: typeof args[0] === 'string' && !locksRows ? recipe : undefined,
    connect(context) {
      const driver = openDriver(context);
      const leases = (context: StoreContext) =>
        new LeaseConnection(driver, dialect, settings, context);
      return locksRows ? new RowLockConnection(leases, context) : leases(context);
    },
  };
}
