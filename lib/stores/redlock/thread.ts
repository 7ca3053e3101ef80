import type { LockStore } from '../../contract/store.js';
import { fromPortable } from '../redis-client/config/portable.js';
import type { Portable } from '../redis-client/config/portable.js';
import type { ServerTarget } from '../redis-client/config/target.js';
import { redlockStore } from './index.js';
import type { RedlockStoreOptions } from './options.js';

/** Makes the store again in the thread of `renew: 'thread'`. */
export function storeInThread(
  servers: readonly Portable[],
  options: RedlockStoreOptions,
  credentials?: RedlockStoreOptions['credentials'],
): LockStore {
  return redlockStore(servers.map(fromPortable) as ServerTarget[], { ...options, credentials });
}
