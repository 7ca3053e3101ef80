import type { LockStore } from '../../contract/store.js';
import { fromPortable } from '../redis-client/config/portable.js';
import type { Portable } from '../redis-client/config/portable.js';
import { redisStore } from './index.js';
import type { RedisStoreOptions } from './options.js';

/** Makes the store again in the thread of `renew: 'thread'`. */
export function storeInThread(
  target: Portable,
  options: RedisStoreOptions,
  credentials?: RedisStoreOptions['credentials'],
): LockStore {
  return redisStore(fromPortable(target), { ...options, credentials });
}
