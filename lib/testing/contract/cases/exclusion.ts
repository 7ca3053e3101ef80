import assert from 'node:assert/strict';
import type { LockHandle } from '../../../index.js';
import type { Cases } from '../case-context.js';
import { OverlapMeter, times } from '../timing.js';

export const exclusion: Cases = {
  async 'keeps out other processes and unrelated calls until the release'(context) {
    const { a, b, key, hold, isBusy } = context;
    const lock = await hold(a, key);
    await isBusy(b, key);
    await isBusy(a, key);
    assert.equal(await b.tryAcquire(key), null);
    await lock.release();
    await hold(b, key, { wait: 0 });
  },

  async 'admits one of many contenders at a time, with growing tokens'(context) {
    const { client, key, tokensGrow, becomesFree } = context;
    const meter = new OverlapMeter();
    const locks: LockHandle[] = [];
    await times(6, async (caller) => {
      for (let round = 0; round < 4; round++) {
        await client(caller).withLock(key, (lock) => (locks.push(lock), meter.visit()));
      }
    });
    assert.deepEqual([meter.peak, meter.visits], [1, 24]);
    tokensGrow(locks);
    await becomesFree(key);
  },

  async 'gives a free key to exactly one of those who try at once'({ client, key }) {
    const locks = await times(9, (caller) => client(caller).tryAcquire(key));
    const granted = locks.filter((lock) => lock !== null);
    await Promise.all(granted.map((lock) => lock.release()));
    assert.equal(granted.length, 1);
  },

  async 'answers each of a burst of requests for itself'({ a, b, key, hold }) {
    await times(10, (index) => hold(a, `${key}:${3 * index}`));
    const locks = await times(30, (index) => b.tryAcquire(`${key}:${index}`));
    await Promise.all(locks.map(async (lock) => lock?.release()));
    locks.forEach((lock, index) => assert.equal(lock === null, index % 3 === 0, `Key ${index}`));
  },

  async 'frees the key when the work throws'({ a, b, key, hold }) {
    const failure = new Error('The work failed');
    await assert.rejects(
      a.withLock(key, () => Promise.reject(failure)),
      (error) => error === failure,
    );
    await hold(b, key);
  },

  async 'keeps the key when a nested call ends'({ a, b, key, isBusy }) {
    await a.withLock(key, async () => {
      await a.withLock(key, () => isBusy(b, key), { wait: 0 });
      await isBusy(b, key);
    });
  },

  async 'leaves the next holder alone on a second release'({ a, b, c, key, hold, isBusy }) {
    const first = await hold(a, key);
    await first.release();
    await hold(b, key);
    await first.release();
    await isBusy(c, key);
  },

  async 'keeps tokens growing while a key is idle between holders'(context) {
    const { client, key, hold, tokensGrow } = context;
    const locks: LockHandle[] = [];
    for (let turn = 0; turn < 6; turn++) {
      const lock = await hold(client(turn), key);
      locks.push(lock);
      await lock.release();
    }
    tokensGrow(locks);
  },

  async 'adds tokenOffset to tokens'({ a, can, key, fixture, hold, tokensGrow }) {
    const before = await hold(a, key);
    await before.release();
    if (!can.fencing) return tokensGrow([before]);
    const raise = 1e12;
    const moved = await fixture.newClient((store) => ({
      kind: store.kind,
      capabilities: store.capabilities,
      tokenOffset: (store.tokenOffset ?? 0) + raise,
      connect: (context) => store.connect(context),
    }));
    const after = await hold(moved, key);
    assert.ok(after.token > before.token + raise);
    assert.equal((await moved.inspect(key)).holders[0]?.token, after.token);
  },
};
