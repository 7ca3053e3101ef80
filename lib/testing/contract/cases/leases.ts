import assert from 'node:assert/strict';
import { LockLostError } from '../../../core/errors.js';
import { LOST } from '../case-context.js';
import type { Cases } from '../case-context.js';
import { PATIENCE, sleep, times, until } from '../timing.js';

export const leases: Cases = {
  async 'renews a lock that was granted after a wait of two leases'(context) {
    const { a, b, c, key, ttl, hold, enqueue, isBusy } = context;
    const first = await hold(a, key, { ttl });
    const waiter = await enqueue(b, key, { ttl, wait: 2 * ttl + PATIENCE });
    await sleep(2 * ttl);
    assert.equal(waiter.entered, false);
    await first.release();
    const second = await waiter.lock;
    for (let check = 0; check < 4; check++) {
      await sleep(ttl / 2);
      await isBusy(c, key);
    }
    assert.deepEqual([second.held, second.signal.aborted], [true, false]);
  },

  async 'ends a fixed lease, and ignores its late release'(context) {
    const { a, b, c, key, ttl, hold, isBusy, tokensGrow } = context;
    const expired = await hold(a, key, { ttl, renew: false });
    const next = await hold(b, key);
    assert.equal(expired.held, false);
    await assert.rejects(expired.release(), LOST);
    await isBusy(c, key);
    assert.equal(next.held, true);
    tokensGrow([expired, next]);
  },

  async 'lengthens a fixed lease on extend'({ a, b, key, ttl, hold, isBusy }) {
    const lock = await hold(a, key, { ttl, renew: false });
    await lock.extend(ttl + PATIENCE);
    await sleep(1.3 * ttl);
    await isBusy(b, key);
    assert.equal(lock.held, true);
  },

  async 'frees the key after maxHold, and reports a loss'({ a, b, key, ttl, hold }) {
    const overlong = a.withLock(key, (lock) => until('it aborts', () => lock.signal.aborted), {
      ttl,
      maxHold: ttl,
    });
    await assert.rejects(overlong, LOST);
    await hold(b, key);
  },

  async 'frees the key of a holder that has died'({ b, can, key, ttl, fixture, hold }) {
    const doomed = await fixture.newProbe();
    const start = performance.now();
    const grant = await doomed.take(doomed.claim(key, { ttl }));
    await doomed.die();
    await hold(b, key, { wait: grant.ttl + PATIENCE });
    assert.ok(can.sessionBound || performance.now() - start >= grant.ttl - 5, 'Freed too early');
  },

  async 'aborts the signal when the key is taken away, and never takes it back'(context) {
    const { a, b, key, ttl, becomesFree } = context;
    const work = a.withLock(
      key,
      async (lock) => {
        await b.forceRelease(key);
        await until('the signal aborts', () => lock.signal.aborted);
        return { held: lock.held, holders: (await b.inspect(key)).holders.length };
      },
      { ttl },
    );
    await assert.rejects(work, (error) => {
      assert.ok(error instanceof LockLostError);
      assert.deepEqual(error.result, { held: false, holders: 0 });
      return true;
    });
    await becomesFree(key);
  },

  async 'reports a loss that no renewal had noticed'({ a, b, key }) {
    await assert.rejects(
      a.withLock(key, () => b.forceRelease(key)),
      LOST,
    );
  },

  async 'sees no loss in a release at the moment of a renewal'({ a, key, ttl, becomesFree }) {
    await times(12, async (offset) => {
      await a.withLock(`${key}:${offset}`, () => sleep(ttl / 3 + 2 * offset - 12), { ttl });
      let extended: Promise<unknown> | undefined;
      await a.withLock(`${key}:${offset}`, (lock) => {
        extended = Promise.allSettled([lock.extend(4 * PATIENCE)]);
        return Promise.resolve();
      });
      await extended;
      await becomesFree(`${key}:${offset}`);
    });
  },

  async 'keeps the key for holdAtLeast, though the call has returned'(context) {
    const { a, b, key, ttl, hold, isBusy, lacks } = context;
    const holdAtLeast = 2 * ttl;
    if (await lacks('holdAtLeast', { holdAtLeast })) return;
    const start = performance.now();
    await a.withLock(key, () => sleep(0), { holdAtLeast });
    await isBusy(a, key);
    await hold(b, key, { wait: holdAtLeast + PATIENCE });
    assert.ok(performance.now() - start >= 0.95 * holdAtLeast, 'Freed too early');
  },

  async 'keeps the key for holdAtLeast, though the holder has died'(context) {
    const { b, key, ttl, fixture, hold, lacks } = context;
    if (await lacks('holdAtLeast', { holdAtLeast: ttl })) return;
    const doomed = await fixture.newProbe();
    const start = performance.now();
    await doomed.take(doomed.claim(key, { ttl, holdAtLeast: ttl }));
    await doomed.die();
    await hold(b, key, { wait: ttl + PATIENCE });
    assert.ok(performance.now() - start >= 0.95 * ttl, 'Freed too early');
  },

  async 'frees the key at once when the work outlasted holdAtLeast'(context) {
    const { a, b, key, hold, lacks } = context;
    if (await lacks('holdAtLeast', { holdAtLeast: 50 })) return;
    await a.withLock(key, () => sleep(300), { holdAtLeast: 50 });
    await hold(b, key, { wait: 0 });
  },
};
