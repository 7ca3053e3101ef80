import assert from 'node:assert/strict';
import { once } from 'node:events';
import type { LockHandle } from '../../../index.js';
import type { Cases } from '../case-context.js';
import { sleep, until } from '../timing.js';

/** Records each term of office, and serves it until it ends. */
const serve = (terms: LockHandle[]) => async (lock: LockHandle) => {
  terms.push(lock);
  if (!lock.signal.aborted) await once(lock.signal, 'abort');
};

export const elections: Cases = {
  async 'has one leader, who hands over on a stop'({ key, fixture, tokensGrow, becomesFree }) {
    const terms: LockHandle[] = [];
    const candidates = fixture.clients.map((client) => client.elect(key, serve(terms)));
    try {
      for (let term = 1; term <= candidates.length; term++) {
        await until('there is a new leader', () => terms.length >= term);
        await sleep(100);
        const leaders = candidates.filter(({ isLeader }) => isLeader);
        assert.deepEqual([leaders.length, terms.length], [1, term]);
        await leaders[0]?.stop();
      }
    } finally {
      await Promise.all(candidates.map((candidate) => candidate.stop()));
    }
    tokensGrow(terms);
    await becomesFree(key);
  },

  async 'replaces a leader that has died'({ a, key, ttl, fixture }) {
    const doomed = await fixture.newProbe();
    await doomed.take(doomed.claim(key, { ttl }));
    const candidate = a.elect(key, serve([]));
    try {
      await doomed.die();
      await until('the candidate leads', () => candidate.isLeader);
    } finally {
      await candidate.stop();
    }
  },

  async 'campaigns again after a loss'({ a, b, key, ttl, tokensGrow }) {
    const terms: LockHandle[] = [];
    const candidate = a.elect(key, serve(terms), { ttl });
    try {
      await until('the candidate leads', () => terms.length === 1);
      await b.forceRelease(key);
      await until('it leads again', () => terms.length === 2);
      assert.deepEqual([terms[0]?.signal.aborted, candidate.isLeader], [true, true]);
    } finally {
      await candidate.stop();
    }
    tokensGrow(terms);
  },
};
