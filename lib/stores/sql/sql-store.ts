import type { LockStore, StoreContext, StoreRecipe } from '../../contract/store.js';
import { LockUsageError } from '../../core/errors.js';
import { CasConnection } from '../kit/cas/connection.js';
import { ALL_CAPABILITIES } from '../kit/cas/key-state.js';
import { SqlBackend } from './backend.js';
import type { Driver } from './connections/driver.js';
import type { Dialect } from './dialect.js';
import { RowLockConnection } from './row-lock/row-lock-connection.js';
import type { Settings } from './settings.js';

export function sqlStore(
  dialect: Dialect,
  settings: Settings,
  openDriver: (context: StoreContext) => Driver,
  recipe?: () => StoreRecipe,
): LockStore {
  const locksRows = settings.strategy === 'row-lock';
  const { kind } = dialect;
  return {
    kind,
    tokenOffset: settings.tokenOffset,
    // A lock that ends with its process cannot be left for another.
    capabilities: { ...ALL_CAPABILITIES, tickets: !locksRows, sessionBound: locksRows },
    // A row lock cannot be passed to another thread.
    recipe: locksRows ? undefined : recipe,
    connect(context) {
      const backend = new SqlBackend(openDriver(context), dialect, settings, context);
      const leases = (context: StoreContext) =>
        new CasConnection(backend, context, settings.restartGrace);
      return locksRows ? new RowLockConnection(leases, backend.pins, context) : leases(context);
    },
  };
}

/** A hook may choose the schema or role, so without it a thread could renew in other tables. */
export function refuseConnectHooks(count: number): void {
  if (count > 0) throw new LockUsageError('the pool has a connect hook');
}
