import { checkOptionNames } from '../../core/validation.js';
import type { LockStore, StoreOptions } from '../../contract/store.js';
import { ALL_CAPABILITIES } from '../kit/cas/key-state.js';
import { MemoryConnection } from './connection.js';
import { MemoryTable } from './table.js';

/**
 * Locks that exclude only within this process, for tests and single-instance apps.
 * Apps that are given the same store object exclude each other.
 */
export function memoryStore(options: StoreOptions = {}): LockStore {
  checkOptionNames('memoryStore', options, ['prefix', 'tokenOffset']);
  const table = new MemoryTable();
  return {
    kind: 'memory',
    capabilities: { ...ALL_CAPABILITIES, inProcess: true },
    tokenOffset: options.tokenOffset,
    connect: (context) => new MemoryConnection(table, context),
  };
}
