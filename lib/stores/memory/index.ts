import { checkOptionNames } from '../../core/validation.js';
import type { LockStore, StoreOptions } from '../../contract/store.js';
import { MemoryConnection } from './connection.js';
import { LockTable } from './table.js';

/**
 * Locks that exclude only within this process, for tests and single-instance apps.
 * Apps that are given the same store object exclude each other.
 */
export function memoryStore(options: StoreOptions = {}): LockStore {
  checkOptionNames('memoryStore', options, ['prefix', 'tokenOffset']);
  const table = new LockTable();
  return {
    kind: 'memory',
    capabilities: {
      fifo: true,
      fencing: true,
      readLocks: true,
      semaphores: true,
      holdAtLeast: true,
      sessionBound: false,
    },
    tokenOffset: options.tokenOffset,
    connect: (context) => new MemoryConnection(table, context),
  };
}
