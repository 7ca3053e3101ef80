import assert from 'node:assert/strict';
import type { Cases } from '../case-context.js';

export const details: Cases = {
  async 'counts weights against the permits, and lets nobody pass a heavy call'(context) {
    const { a, b, c, key, hold, enqueue, isBusy, lacks } = context;
    const weighing = (weight: number) => ({ permits: 5, weight });
    if (await lacks('weights', weighing(2))) return;
    const [two, one] = [await hold(a, key, weighing(2)), await hold(b, key, weighing(1))];
    await isBusy(c, key, weighing(3));
    const heavy = await enqueue(c, key, weighing(4));
    const light = await enqueue(a, key, weighing(1));
    await one.release();
    await isBusy(b, key, weighing(1));
    assert.deepEqual([heavy.entered, light.entered], [false, false]);

    await two.release();
    await Promise.all([heavy.lock, light.lock]);
    await isBusy(b, key, weighing(1));
    const { holders } = await b.inspect(key);
    assert.deepEqual(holders.map(({ weight = 1 }) => weight).sort(), [1, 4]);
  },

  async 'shows the notes of holders and waiters, byte for byte'(context) {
    const { a, b, c, can, key, hold, enqueue, lacks } = context;
    const [first, second] = ['"a b"\n\\ %s\0|:,;\'é😀', 'é'.repeat(128)];
    if (await lacks('notes', { note: first })) return;
    const holder = await hold(a, key, { note: first });
    await holder.extend(60_000);
    const waiter = await enqueue(b, key, { note: second });
    const { holders, waiters } = await c.inspect(key);
    const notes = [...holders, ...waiters].map(({ note }) => note);
    assert.deepEqual(notes, can.fifo ? [first, second] : [first]);

    await holder.release();
    await waiter.lock;
    const listed = [];
    for await (const lock of c.list(key)) listed.push(lock.holders.map(({ note }) => note));
    assert.deepEqual(listed, [[second]]);
  },

  async 'reads some keys and writes others in one call'({ a, b, key, hold, isBusy, lacks }) {
    if (await lacks('readLocks', { mode: 'read' })) return;
    const [read, written] = [`${key}:read`, `${key}:written`];
    await hold(a, [{ key: read, mode: 'read' }, written]);
    await hold(b, read, { mode: 'read', wait: 0 });
    await isBusy(b, read);
    await isBusy(b, written, { mode: 'read' });
  },
};
