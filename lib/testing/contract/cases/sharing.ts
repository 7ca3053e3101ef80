import assert from 'node:assert/strict';
import { MISUSE } from '../case-context.js';
import type { Cases } from '../case-context.js';
import { OverlapMeter, sleep, times, until } from '../timing.js';

const read = { mode: 'read' } as const;

export const sharing: Cases = {
  async 'gives each reader a lease of its own'(context) {
    const { a, b, key, ttl, fixture, hold, isBusy, lacks } = context;
    if (await lacks('readLocks', read)) return;
    const survivor = await hold(a, key, read);
    const doomed = await fixture.newProbe();
    await doomed.take(doomed.claim(key, { ...read, ttl }));
    await doomed.die();
    await sleep(1.5 * ttl);
    await isBusy(b, key);
    await survivor.release();
    await hold(b, key);
  },

  async 'renews readers and permits, and takes back the permit of a dead holder'(context) {
    const { a, b, c, can, key, ttl, fixture, hold, isBusy, lacks } = context;
    if (await lacks('semaphores', { permits: 2 })) return;
    const survivors = [await hold(a, key, { permits: 2, ttl })];
    if (can.readLocks) survivors.push(await hold(a, `${key}:read`, { ...read, ttl }));
    const doomed = await fixture.newProbe();
    await doomed.take(doomed.claim(key, { permits: 2, ttl }));
    await doomed.die();
    await Promise.all([hold(b, key, { permits: 2 }), sleep(1.5 * ttl)]);
    await isBusy(c, key, { permits: 2 });
    assert.ok(survivors.every((lock) => lock.held));
  },

  async 'lets readers share, and keeps readers and writers apart'(context) {
    const { a, b, c, key, hold, isBusy, lacks } = context;
    if (await lacks('readLocks', read)) return;
    const first = await hold(a, key, read);
    const second = await hold(b, key, { ...read, wait: 0 });
    await isBusy(c, key);
    await first.release();
    await isBusy(c, key);
    await second.release();
    await hold(c, key, { wait: 0 });
    await isBusy(a, key, read);
  },

  async 'holds back readers behind a waiting writer, then admits them together'(context) {
    const { a, b, c, key, hold, enqueue, isBusy, lacks } = context;
    if ((await lacks('readLocks', read)) || (await lacks('fifo', { fair: true }))) return;
    const early = await hold(a, key, read);
    const writer = await enqueue(b, key);
    await isBusy(c, key, read);
    const readers = [await enqueue(c, key, read), await enqueue(a, key, read)];
    const lastWriter = await enqueue(c, key);
    const lastReader = await enqueue(b, key, read);

    await early.release();
    const writing = await writer.lock;
    assert.ok(readers.every(({ entered }) => !entered));
    await writing.release();
    const reading = await Promise.all(readers.map(({ lock }) => lock));
    assert.deepEqual([lastWriter.entered, lastReader.entered], [false, false]);
    await Promise.all(reading.map((lock) => lock.release()));
    await (await lastWriter.lock).release();
    await lastReader.lock;
  },

  async 'admits readers once the writer ahead of them gives up'(context) {
    const { a, b, c, key, hold, enqueue, hasWaiters, lacks } = context;
    if ((await lacks('readLocks', read)) || (await lacks('fifo', { fair: true }))) return;
    await hold(a, key, read);
    const cancel = new AbortController();
    const cancelled = assert.rejects(b.acquire(key, { signal: cancel.signal }));
    await hasWaiters(key, 1);
    const reader = await enqueue(c, key, read);
    cancel.abort();
    await Promise.all([cancelled, reader.lock]);
  },

  async 'lets a nested read enter while a writer waits'({ a, b, key, enqueue, lacks }) {
    if (await lacks('readLocks', read)) return;
    const outer = async () => {
      const waiter = await enqueue(b, key);
      const entered = await a.withLock(key, () => Promise.resolve(waiter.entered), read);
      assert.equal(entered, false);
      return waiter;
    };
    await (
      await a.withLock(key, outer, read)
    ).lock;
  },

  async 'lets a writer in while readers arrive without pause'({ c, client, key, lacks }) {
    if (await lacks('readLocks', read)) return;
    let [reading, reads, overlapped, written] = [0, 0, false, false];
    const overlap = () => until('readers overlap', () => overlapped);
    const readOnce = async () => {
      if (++reading > 1) overlapped = true;
      await overlap();
      await sleep(20 + (reads++ % 7));
      reading--;
    };
    const write = async () => {
      assert.equal(reading, 0);
      await sleep(10);
      assert.equal(reading, 0);
    };
    await Promise.all([
      times(4, async (reader) => {
        while (!written) await client(reader % 2).withLock(key, readOnce, read);
      }),
      overlap()
        .then(() => c.withLock(key, write))
        .finally(() => (written = true)),
    ]);
  },

  async 'admits as many holders as there are permits, and the rest in turn'(context) {
    const { a, b, c, can, client, key, hold, enqueue, isBusy, lacks } = context;
    const options = { permits: 3 };
    if (await lacks('semaphores', options)) return;
    const holders = await times(3, (index) => hold(client(index), key, options));
    await isBusy(a, key, options);
    const waiters = [await enqueue(b, key, options), await enqueue(c, key, options)];
    await holders[1]?.release();
    await Promise.race(waiters.map(({ lock }) => lock));
    await isBusy(a, key, options);
    const entered = waiters.map((waiter) => waiter.entered);
    assert.deepEqual(can.fifo ? entered : entered.toSorted().reverse(), [true, false]);
    await holders[0]?.release();
    await Promise.all(waiters.map(({ lock }) => lock));
  },

  async 'never exceeds the permits under contention'({ client, key, lacks, becomesFree }) {
    if (await lacks('semaphores', { permits: 2 })) return;
    const meter = new OverlapMeter();
    await times(8, async (caller) => {
      for (let round = 0; round < 3; round++) {
        await client(caller).withLock(key, meter.visit, { permits: 2 });
      }
    });
    assert.ok(meter.peak <= 2, `${meter.peak} held at once`);
    await becomesFree(key);
  },

  async 'refuses callers that disagree about permits, until the key is idle'(context) {
    const { a, b, key, hold, lacks } = context;
    if (await lacks('semaphores', { permits: 3 })) return;
    const semaphore = await hold(a, key, { permits: 3 });
    await assert.rejects(hold(b, key, { permits: 2 }), MISUSE);
    await assert.rejects(hold(b, key), MISUSE);
    await semaphore.release();
    await hold(b, key);
    await assert.rejects(hold(a, key, { permits: 3 }), MISUSE);
  },
};
