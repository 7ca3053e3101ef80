import assert from 'node:assert/strict';
import type { LockHandle } from '../../../index.js';
import { MISUSE } from '../case-context.js';
import type { Cases } from '../case-context.js';
import { OverlapMeter, times } from '../timing.js';

export const sharedLeases: Cases = {
  async 'never finds a key taken by its own lazy release'({ a, key, becomesFree }) {
    for (let round = 0; round < 20; round++) {
      await a.withLock(key, () => undefined, { lazyRelease: true, wait: 0 });
    }
    await becomesFree(key);
  },

  async 'keeps writers apart and tokens growing while leases are kept'(context) {
    const { a, can, client, key, hold, becomesFree, tokensGrow } = context;
    if (can.tokenSpans === false) return assert.rejects(hold(a, key, { lazyRelease: 50 }), MISUSE);
    const meter = new OverlapMeter();
    const locks: LockHandle[] = [];
    const write = (lock: LockHandle) => (locks.push(lock), meter.visit());
    await times(6, async (caller) => {
      const lazyRelease = caller > 0 && 30;
      for (let round = 0; round < 10; round++)
        await client(caller).withLock(key, write, { lazyRelease });
    });
    assert.deepEqual([meter.peak, meter.visits], [1, 60]);
    tokensGrow(locks);
    await becomesFree(key);
  },

  async 'lets a writer in while another process keeps a read lease in use'(context) {
    const { a, b, key, becomesFree, lacks } = context;
    if (await lacks('readLocks', { mode: 'read' })) return;
    const meter = new OverlapMeter();
    let written = false;
    const read = () => a.withLock(key, meter.visit, { mode: 'read', lazyRelease: 50 });
    const write = async () => {
      const { visits } = meter;
      await new OverlapMeter().visit();
      assert.equal(meter.visits, visits);
    };
    await read();
    await Promise.all([
      times(3, async () => {
        while (!written) await read();
      }),
      b.withLock(key, write).finally(() => (written = true)),
    ]);
    await becomesFree(key);
  },

  async 'serves the waiters of two processes in order, however they are grouped'(context) {
    const { a, b, c, key, hold, hasWaiters, lacks, becomesFree, tokensGrow } = context;
    if (await lacks('fifo', { fair: true })) return;
    const first = await hold(c, key);
    const served: [number, LockHandle][] = [];
    const calls = [];
    for (const [index, client] of [a, a, a, b, a, a, b, b].entries()) {
      calls.push(client.withLock(key, (lock) => served.push([index, lock])));
      await hasWaiters(key, index + 1);
    }
    await first.release();
    await Promise.all(calls);
    assert.equal(served.map(([index]) => index).join(''), '01234567');
    tokensGrow([first, ...served.map(([, lock]) => lock), await hold(c, key).then(released)]);
    await becomesFree(key);
  },
};

async function released(lock: LockHandle): Promise<LockHandle> {
  await lock.release();
  return lock;
}
