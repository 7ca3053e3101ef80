import type { LockStore, StoreContext, StoreRecipe } from '../../contract/store.js';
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
  args: [database: unknown, options: object],
): LockStore {
  const locksRows = settings.strategy === 'row-lock';
  const { kind } = dialect;
  const recipe = (): StoreRecipe => ({
    file: `stores/sql/${kind}/index.js`,
    factory: `${kind}Store`,
    args,
  });
  return {
    kind,
    tokenOffset: settings.tokenOffset,
    // A lock that ends with its process cannot be left for another.
    capabilities: { ...ALL_CAPABILITIES, tickets: !locksRows, sessionBound: locksRows },
    // A pool cannot be passed to another thread, and neither can a row lock.
    recipe: typeof args[0] === 'string' && !locksRows ? recipe : undefined,
    connect(context) {
      const backend = new SqlBackend(openDriver(context), dialect, settings, context);
      const leases = (context: StoreContext) =>
        new CasConnection(backend, context, settings.restartGrace);
      return locksRows ? new RowLockConnection(leases, backend.pins, context) : leases(context);
    },
  };
}
