import assert from 'node:assert/strict';
import { LockBusyError } from '../../../core/errors.js';
import type { LockHandle } from '../../../index.js';
import { BUSY } from '../case-context.js';
import type { Cases } from '../case-context.js';
import { PATIENCE, OverlapMeter, sleep, times, until } from '../timing.js';

export const waiting: Cases = {
  async 'serves all who waited through many leases, in order where it has a queue'(context) {
    const { a, can, client, key, ttl, hold, enqueue } = context;
    const holder = await hold(a, key, { ttl });
    const served: number[] = [];
    const turns: Promise<void>[] = [];
    for (let place = 0; place < 5; place++) {
      const { lock } = await enqueue(client(place + 1), key, { ttl, wait: 3 * ttl + PATIENCE });
      turns.push(lock.then((granted) => (served.push(place), granted.release())));
    }
    await Promise.race([sleep(3 * ttl), Promise.all(turns)]);
    assert.equal(served.length, 0);
    await holder.release();
    await Promise.all(turns);
    assert.deepEqual(can.fifo ? served : served.toSorted(), [0, 1, 2, 3, 4]);
  },

  async 'passes over waiters that have died'({ a, b, key, fixture, hold }) {
    const holder = await hold(a, key);
    const doomed = await fixture.newProbe();
    await times(5, () => doomed.isRefused(doomed.claim(key, { queue: true })));
    await (fixture.inProcess ? doomed.close() : doomed.die());
    await Promise.all([hold(b, key), sleep(100).then(() => holder.release())]);
  },

  async 'lets no newcomer overtake a waiter under fair: true'(context) {
    const { a, b, key, hold, enqueue, isBusy, lacks } = context;
    if (await lacks('fifo', { fair: true })) return;
    const holder = await hold(a, key, { fair: true });
    const waiter = await enqueue(b, key, { fair: true });
    await holder.release();
    await isBusy(a, key, { fair: true });
    await waiter.lock;
  },

  async 'gives up after wait, and leaves the queue'({ a, b, key, hold, hasWaiters, becomesFree }) {
    const holder = await hold(a, key);
    const start = performance.now();
    await assert.rejects(hold(b, key, { wait: 300 }), BUSY);
    assert.ok(performance.now() - start >= 280);
    await hasWaiters(key, 0);
    await holder.release();
    await becomesFree(key);
  },

  async 'serves those behind a waiter that cancels'(context) {
    const { a, b, c, key, hold, enqueue, hasWaiters } = context;
    const holder = await hold(a, key);
    const cancel = new AbortController();
    const cancelled = assert.rejects(b.acquire(key, { signal: cancel.signal }));
    await hasWaiters(key, 1);
    const behind = await enqueue(c, key);
    cancel.abort();
    await cancelled;
    await hasWaiters(key, 1);
    assert.equal(behind.entered, false);
    await holder.release();
    await behind.lock;
  },

  async 'leaves nothing behind when a wait ends at the moment of the grant'(context) {
    const { a, b, key, hold, becomesFree } = context;
    const reason = new Error('Cancelled');
    await times(4, async (worker) => {
      for (let offset = 0; offset < 6; offset++) {
        const holder = await hold(a, `${key}:${worker}`);
        const cancel = new AbortController();
        const ending = worker % 2 ? { wait: 18 + offset } : { signal: cancel.signal };
        await Promise.all([
          b
            .withLock(`${key}:${worker}`, () => sleep(0), ending)
            .catch((error: unknown) => {
              if (error !== reason && !(error instanceof LockBusyError)) throw error;
            }),
          sleep(20).then(() => holder.release()),
          sleep(18 + offset).then(() => cancel.abort(reason)),
        ]);
      }
      await becomesFree(`${key}:${worker}`);
    });
  },

  async 'keeps exclusion and growing tokens under fair: false'(context) {
    const { client, key, tokensGrow, becomesFree } = context;
    const meter = new OverlapMeter();
    const locks: LockHandle[] = [];
    await times(9, async (caller) => {
      const options = caller === 0 ? {} : { fair: false };
      for (let round = 0; round < 4; round++) {
        await client(caller).withLock(key, (lock) => (locks.push(lock), meter.visit()), options);
      }
    });
    assert.deepEqual([meter.peak, meter.visits], [1, 36]);
    tokensGrow(locks);
    await becomesFree(key);
  },

  async 'starves no other process under fair: false'({ a, b, key }) {
    const meter = new OverlapMeter();
    let served = false;
    await Promise.all([
      times(4, async () => {
        while (!served) await a.withLock(key, meter.visit, { fair: false });
      }),
      until('the key is in demand', () => meter.visits > 4)
        .then(() => b.withLock(key, meter.visit, { fair: false }))
        .finally(() => (served = true)),
    ]);
    assert.equal(meter.peak, 1);
  },
};
