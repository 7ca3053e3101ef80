import { Inject, Injectable } from '@nestjs/common';
import { DistributedLock, LockService } from 'nestjs-distributed-lock';
import { faultyStore } from '../../unit/fixtures.js';
import { closeAfterTest } from './apps.js';

export const ADDRESS = '10.1.2.3:6379';

@Injectable()
export class Orders {
  @Inject(LockService) locks: LockService;

  @DistributedLock({ key: 'order:{id}', wait: 0 })
  async process(id: string) {
    if (id === 'lost') await this.locks.forceRelease('order:lost');
    if (id === 'nested') await this.process('busy');
    return 'done';
  }
}

export class UsesOrders {
  @Inject(Orders) orders: Orders;
}

export function failingStore() {
  const store = faultyStore();
  store.faults.acquire = (send, { key }) =>
    key === 'order:down' ? Promise.reject(new Error(`ECONNREFUSED ${ADDRESS}`)) : send();
  return store;
}

/** An order's id, then what its client is told and what is logged. */
const FAILURES = [
  ['busy', 'LOCK_BUSY', 429, 'The resource is busy', undefined],
  ['down', 'LOCK_STORE', 503, 'The lock service is unavailable', /store "default" failed/],
  ['nested', 'LOCK_BUSY', 500, 'The resource is busy', /"order:{id}" was not granted/],
  ['lost', 'LOCK_LOST', 500, 'The lock was lost before the work ended', /was lost before/],
  ['', 'LOCK_USAGE', 500, 'Internal server error', /{id} in the lock key of Orders.process/],
] as const;

/** Asks for each order, and compares the client's error with `shape` of the public facts. */
export async function expectEachFailure({ locks, lines }, ask, shape) {
  const busy = await locks.acquire('order:busy');
  closeAfterTest({ close: () => busy.release() });
  for (const [id, code, statusCode, message, logged] of FAILURES) {
    expect(await ask(id)).toEqual(shape({ code, statusCode, message }));
    expect(lines.splice(0)).toEqual(logged ? [expect.stringMatching(logged)] : []);
  }
}

export const asMessageError = (facts) => ({ status: 'error', ...facts });
