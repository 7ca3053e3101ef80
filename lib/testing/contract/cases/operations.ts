import assert from 'node:assert/strict';
import { hostname } from 'node:os';
import { Probe } from '../probe.js';
import { LOST } from '../case-context.js';
import type { Cases } from '../case-context.js';
import { PATIENCE, sleep, times } from '../timing.js';

export const operations: Cases = {
  async 'shows no one on a key that was never locked'({ a, key }) {
    const { holders, waiters } = await a.inspect(key);
    assert.deepEqual([holders.length, waiters.length], [0, 0]);
    assert.equal(await a.forceRelease(key), false);
  },

  async 'shows who holds a key, since when and for how long'({ a, b, can, key, hold }) {
    const start = performance.now();
    const lock = await hold(a, key);
    await sleep(300);
    const [holder, ...others] = (await b.inspect(key)).holders;
    assert.ok(holder && others.length === 0);
    assert.deepEqual([holder.host, holder.pid, holder.mode], [hostname(), process.pid, 'write']);
    assert.equal(holder.token, can.fencing ? lock.token : undefined);
    assert.ok(holder.age >= 200 && holder.age <= performance.now() - start + 100, `${holder.age}`);
    assert.ok(holder.timeLeft > 0);
  },

  async 'shows the waiters of a queue in their order'(context) {
    const { a, b, can, key, fixture, hold, enqueue, lacks } = context;
    if (await lacks('fifo', { fair: true })) return;
    const [probe] = fixture.probes;
    const mode = can.readLocks ? 'read' : 'write';
    await hold(a, key);
    await enqueue(b, key);
    const claim = probe.claim(key, { queue: true, mode });
    await probe.isRefused(claim);
    const { waiters } = await a.inspect(key);
    await probe.connection.release(claim, 0);
    assert.deepEqual(
      [...waiters].map((waiter) => `${waiter.host} ${waiter.pid} ${waiter.mode}`),
      [`${hostname()} ${process.pid} write`, `${Probe.host} ${Probe.pid} ${mode}`],
    );
    assert.ok(waiters.every(({ age }) => age >= 0 && age < 2 * PATIENCE));
  },

  async 'lists the held keys under a prefix, taken literally'({ a, b, key, hold }) {
    const prefix = `${key}:%_*[a]\\`;
    const held = await times(25, async (index) => (await hold(a, prefix + index), prefix + index));
    await hold(a, `${key}:%_*a\\`);
    await hold(a, `${key}:xx*[a]\\`);
    await (await hold(a, `${prefix}released`)).release();
    const listed: string[] = [];
    for await (const lock of b.list(prefix)) {
      assert.equal(lock.holders[0]?.pid, process.pid);
      listed.push(lock.key);
    }
    assert.deepEqual(listed.sort(), held.sort());
  },

  async 'admits the next waiter on forceRelease'(context) {
    const { a, b, c, key, hold, enqueue, isBusy, tokensGrow } = context;
    const evicted = await hold(a, key);
    const waiter = await enqueue(b, key);
    assert.equal(await c.forceRelease(key), true);
    tokensGrow([evicted, await waiter.lock]);
    await assert.rejects(evicted.release(), LOST);
    await isBusy(c, key);
  },

  async 'shows and evicts every holder of a shared key'({ c, client, key, hold, lacks }) {
    if (await lacks('readLocks', { mode: 'read' })) return;
    await times(3, (index) => hold(client(index), key, { mode: 'read' }));
    const { holders } = await c.inspect(key);
    assert.equal(holders.map(({ mode }) => mode).join(), 'read,read,read');
    assert.equal(await c.forceRelease(key), true);
    await hold(c, key);
  },

  async 'ends holdAtLeast on forceRelease'({ a, b, key, hold, lacks }) {
    const options = { holdAtLeast: 4 * PATIENCE };
    if (await lacks('holdAtLeast', options)) return;
    await a.withLock(key, () => sleep(0), options);
    assert.equal(await b.forceRelease(key), true);
    await hold(b, key);
  },
};
