import assert from 'node:assert/strict';
import { BUSY } from '../case-context.js';
import type { Cases } from '../case-context.js';
import { OverlapMeter, times } from '../timing.js';

/** Texts that a collation, an escape, a path or a pattern could confuse with one another. */
const LOOKALIKES = [
  ['a', 'A', '\u00e1', 'a\u0301', 'a ', ' a', 'a\0', 'a\0b', 'a\n'],
  ['a/', 'a/b', 'a%2Fb', 'a//b', '/..', '\\', '%', '_', '*', '?'],
  ['{a}', '{}', '}{', "'", '"', '$1', '😀', '😁', '\ue000', '\uffff', 'a:queue'],
].flat();

export const keys: Cases = {
  async 'compares keys byte for byte'({ a, b, key, hold, isBusy }) {
    const names = LOOKALIKES.map((text) => `${key}:${text}`);
    await Promise.all(names.map((name) => hold(a, name, { wait: 0 })));
    await Promise.all(names.map((name) => isBusy(b, name)));
    const listed: string[] = [];
    for await (const lock of b.list(key)) listed.push(lock.key);
    assert.deepEqual(listed.sort(), names.sort());
  },

  async 'takes keys that are no more than punctuation'({ a, b, hold, isBusy }) {
    for (const name of ['.', '..', '/', '}', '{}', ' ', '\0', '__proto__']) {
      const lock = await hold(a, name);
      await isBusy(b, name);
      await lock.release();
    }
  },

  async 'hands over a key with odd characters'({ a, b, key, hold, enqueue }) {
    const name = `${key} {'"}\0\n/😀|,`;
    const holder = await hold(a, name);
    const waiter = await enqueue(b, name);
    await holder.release();
    await waiter.lock;
  },

  async 'tells the longest keys apart by their last byte'({ a, b, key, hold, isBusy }) {
    const room = 1023 - key.length;
    const stem = key + '😀'.repeat(Math.floor(room / 4)) + '/'.repeat(room % 4);
    await hold(a, `${stem}x`);
    await hold(b, `${stem}y`, { wait: 0 });
    await isBusy(b, `${stem}x`);
  },

  async 'takes several keys all or none'({ a, b, c, key, hold, isBusy, becomesFree }) {
    const [x, y, z] = [`${key}:x`, `${key}:y`, `${key}:z`] as const;
    const obstacle = await hold(a, y);
    await isBusy(b, [x, y, z]);
    await assert.rejects(hold(b, [x, y, z], { wait: 100 }), BUSY);
    await Promise.all([x, z].map(becomesFree));
    await obstacle.release();

    const all = await hold(b, [z, x, y, x]);
    await Promise.all([x, y, z].map((name) => isBusy(c, name)));
    await all.release();
    await Promise.all([x, y, z].map(becomesFree));
  },

  async 'does not deadlock on keys listed in opposite orders'({ client, key }) {
    const names = [`${key}:x`, `${key}:y`, `${key}:z`];
    const room = new OverlapMeter();
    await times(4, async (caller) => {
      for (let round = 0; round < 3; round++) {
        await client(caller).withLock(caller % 2 ? names : names.toReversed(), room.visit);
      }
    });
    assert.deepEqual([room.peak, room.visits], [1, 12]);
  },

  async 're-enters those of several keys that it holds'({ a, b, key, isBusy, becomesFree }) {
    const other = `${key}:other`;
    await a.withLock(key, async () => {
      await a.withLock([other, key], () => isBusy(b, other), { wait: 0 });
      await isBusy(b, key);
      await becomesFree(other);
    });
  },

  async 'picks the same shard in every process'({ a, b, key, hold, isBusy }) {
    const shard = { shards: 4, shardBy: 'customer-7' };
    await hold(a, key, shard);
    await isBusy(b, key, shard);
    const others = await times(4, (index) => b.tryAcquire(`${key}:${index}`));
    await Promise.all(others.map(async (lock) => lock?.release()));
    assert.equal(others.filter((lock) => lock === null).length, 1);
  },
};
