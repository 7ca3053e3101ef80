import assert from 'node:assert/strict';
import type { Cases } from '../case-context.js';
import { PATIENCE, sleep, until } from '../timing.js';

/** What `StoreConnection` promises to the engine. */
export const connection: Cases = {
  async 'lets an expired lease neither renew nor release'({ can, key, ttl, fixture, becomesFree }) {
    const [p, q] = fixture.probes;
    const old = p.claim(key, { ttl });
    const grant = await p.take(old);
    // With no leases in the store, it is the engine that ends the claim.
    await (can.sessionBound ? p.connection.release(old, 0) : sleep(grant.ttl + 100));
    assert.equal(await p.connection.renew(old, ttl, grant.token), 0);
    const next = q.claim(key);
    await q.take(next);
    await p.connection.release(old, 0);
    await p.isRefused(p.claim(key));
    assert.equal(await q.connection.release(next, 0), true);
    await becomesFree(key);
  },

  async 'grants a resent acquire again, with its token and a full lease'({ key, ttl, fixture }) {
    const [p, q] = fixture.probes;
    const claim = p.claim(key, { ttl: 2 * ttl });
    const first = await p.take(claim);
    await sleep(ttl);
    const resent = performance.now();
    const second = await p.take(claim);
    assert.equal(second.token, first.token);
    const { holders } = await q.connection.inspect(key);
    assert.equal(holders.length, 1);
    const promised = Math.min(second.ttl, claim.ttl) - (performance.now() - resent);
    assert.ok(holders[0] && holders[0].timeLeft >= promised - 100, 'The lease was not restarted');
    assert.equal(await p.connection.release(claim, 0), true);
    await q.take(q.claim(key, { ttl }));
  },

  async 'keeps a released key for the linger'({ b, key, ttl, fixture, hold, lacks }) {
    if (await lacks('holdAtLeast', { holdAtLeast: ttl })) return;
    const [p] = fixture.probes;
    const claim = p.claim(key, { holdAtLeast: ttl });
    const start = performance.now();
    await p.take(claim);
    const linger = Math.max(1, Math.ceil(start + ttl - performance.now()));
    assert.equal(await p.connection.release(claim, linger), true);
    await hold(b, key, { wait: ttl + PATIENCE });
    assert.ok(performance.now() - start >= ttl - 5, 'Freed too early');
  },

  async 'renews only a claim that holds'({ key, ttl, fixture, becomesFree }) {
    const [p, q] = fixture.probes;
    const claim = p.claim(key);
    const { token } = await p.take(claim);
    assert.ok((await p.connection.renew(claim, claim.ttl, token)) > 0);
    const waiter = q.claim(key, { queue: true });
    await q.isRefused(waiter);
    assert.equal(await q.connection.renew(waiter, ttl, undefined), 0);
    await q.connection.release(waiter, 0);
    await p.connection.release(claim, 0);
    assert.equal(await p.connection.renew(claim, claim.ttl, token), 0);
    await becomesFree(key);
  },

  async 'does not renew an evicted claim back into place'({ key, fixture, becomesFree }) {
    const [p, q] = fixture.probes;
    const claim = p.claim(key);
    const { token } = await p.take(claim);
    await q.connection.forceRelease(key);
    await until(
      'a renewal fails',
      async () => !(await p.connection.renew(claim, claim.ttl, token)),
    );
    await becomesFree(key);
    await p.connection.release(claim, 0);
  },

  async 'tells apart claims that have one id in two connections'({ key, fixture }) {
    const [p, q] = fixture.probes;
    const claim = p.claim(key, { id: 2 ** 31 - 1 });
    await p.take(claim);
    await q.isRefused(claim);
    assert.equal(await q.connection.renew(claim, claim.ttl, undefined), 0);
    await q.connection.release(claim, 0);
    await q.isRefused(q.claim(key));
    assert.equal(await p.connection.release(claim, 0), true);
  },

  async 'takes no key on the release of an unknown claim'({ b, key, fixture, hold }) {
    const [p] = fixture.probes;
    await p.connection.release(p.claim(key), 0);
    await p.connection.release(p.claim(key), 4 * PATIENCE);
    await hold(b, key, { wait: 0 });
  },

  async 'reserves a span of tokens'({ can, key, fixture }) {
    let lowest = 0;
    for (const probe of [...fixture.probes, ...fixture.probes]) {
      const claim = probe.claim(key, { tokenSpan: can.tokenSpans === false ? 1 : 100_000 });
      const { token } = await probe.take(claim);
      await probe.connection.release(claim, 0);
      if (can.fencing) assert.ok(token !== undefined && token >= lowest, `${token} < ${lowest}`);
      else assert.equal(token, undefined);
      lowest = (token ?? 0) + claim.tokenSpan;
    }
  },

  async 'queues only a claim that asks to, and only once'({ a, can, key, fixture, hold }) {
    const [p, q] = fixture.probes;
    await hold(a, key);
    await p.isRefused(p.claim(key));
    const waiter = q.claim(key, { queue: true });
    await q.isRefused(waiter);
    await q.isRefused(waiter);
    const queued = (await a.inspect(key)).waiters.length;
    await q.connection.release(waiter, 0);
    assert.ok(can.fifo ? queued === 1 : queued <= 1, `${queued} wait`);
    assert.equal((await a.inspect(key)).waiters.length, 0);
  },

  async 'grants a waiter that asks again, with the token of any hand-over'(context) {
    const { a, b, key, fixture, hold, isBusy } = context;
    const [p] = fixture.probes;
    const holder = await hold(a, key);
    const waiter = p.claim(key, { queue: true });
    await p.isRefused(waiter);
    await holder.release();
    const grant = await until('the waiter is granted', async () => {
      const answer = await p.ask(waiter);
      return answer.status === 'granted' && answer;
    });
    await isBusy(b, key);
    const call = p.called.get(waiter.id);
    if (typeof call === 'object') assert.equal(call.grant.token, grant.token);
    assert.equal(await p.connection.release(waiter, 0), true);
  },

  async 'keeps its locks when another connection closes'({ a, b, key, fixture, hold, isBusy }) {
    await hold(a, key);
    const visitor = await fixture.newProbe();
    await visitor.isRefused(visitor.claim(key));
    await visitor.close();
    await isBusy(b, key);
  },
};
