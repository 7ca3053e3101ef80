import assert from 'node:assert/strict';
import type { Grant } from '../../../contract/store.js';
import { LOST, MISUSE } from '../case-context.js';
import type { Cases, CaseContext } from '../case-context.js';
import { PATIENCE, sleep, times } from '../timing.js';

const long = { ttl: 4 * PATIENCE };

/** Whether the store has no tickets, in which case a transfer must be refused and change nothing. */
async function lacksTickets({ a, can, key, hold }: CaseContext): Promise<boolean> {
  if (can.tickets) return false;
  const lock = await hold(a, key);
  await assert.rejects(lock.transfer(long), MISUSE);
  assert.equal(lock.held, true);
  return true;
}

export const tickets: Cases = {
  async 'passes a lock on, ahead of its waiters and with a higher token'(context) {
    const { a, b, c, key, ttl, hold, adopt, enqueue, isBusy, tokensGrow } = context;
    if (await lacksTickets(context)) return;
    const first = await hold(a, key);
    const waiter = await enqueue(c, key);
    const ticket = await first.transfer(long);
    assert.deepEqual([first.held, first.signal.aborted], [false, false]);
    await first.release();
    await isBusy(a, key);

    const second = await adopt(b, ticket, { ttl });
    await sleep(1.5 * ttl);
    assert.deepEqual([second.key, second.held, waiter.entered], [key, true, false]);
    await second.release();
    tokensGrow([first, second, await waiter.lock]);
  },

  async 'lets one of many adopt a ticket, with all its keys'(context) {
    const { a, client, key, hold, adopt, isBusy } = context;
    if (await lacksTickets(context)) return;
    const keys = [`${key}:1`, `${key}:2`];
    const ticket = await (await hold(a, keys)).transfer(long);
    const outcomes = await times(6, (index) =>
      adopt(client(index), ticket).then(
        (lock) => lock.keys.join(),
        (error: { code: string }) => error.code,
      ),
    );
    assert.deepEqual(outcomes.sort(), [...Array<string>(5).fill(LOST.code), keys.join()]);
    for (const one of keys) await isBusy(a, one);
  },

  async 'frees the key when its ticket expires'(context) {
    const { a, b, c, key, ttl, hold, adopt } = context;
    if (await lacksTickets(context)) return;
    const start = performance.now();
    const ticket = await (await hold(a, key)).transfer({ ttl });
    const next = await hold(b, key);
    assert.ok(performance.now() - start >= 0.98 * ttl);
    await assert.rejects(adopt(c, ticket), LOST);
    await next.release();
  },

  async 'shows the note of a ticket until it is adopted'(context) {
    const { a, b, key, hold, adopt, lacks } = context;
    if ((await lacksTickets(context)) || (await lacks('notes', { note: 'editing' }))) return;
    const notes = async () => (await b.inspect(key)).holders.map(({ note }) => note);
    const ticket = await (await hold(a, key, { note: 'editing' })).transfer(long);
    assert.deepEqual(await notes(), ['editing']);
    await adopt(b, ticket);
    assert.deepEqual(await notes(), [undefined]);
  },

  async 'ends a ticket on forceRelease'(context) {
    const { a, b, key, hold, adopt, becomesFree } = context;
    if (await lacksTickets(context)) return;
    const ticket = await (await hold(a, key)).transfer(long);
    assert.equal((await b.inspect(key)).holders.length, 1);
    assert.equal(await b.forceRelease(key), true);
    await assert.rejects(adopt(b, ticket), LOST);
    await becomesFree(key);
  },

  async 'passes on a share of a key, and leaves the other holders alone'(context) {
    const { a, b, c, key, hold, adopt, isBusy, lacks } = context;
    const [heavy, light] = [{ permits: 3, weight: 2 }, { permits: 3 }];
    if ((await lacksTickets(context)) || (await lacks('weights', heavy))) return;
    const other = await hold(b, key, light);
    const ticket = await (await hold(a, key, heavy)).transfer(long);
    await isBusy(a, key, light);
    const adopted = await adopt(c, ticket);
    await other.release();
    await isBusy(a, key, heavy);
    await adopted.release();
    await hold(a, key, { permits: 3, weight: 3, wait: 0 });
  },

  async 'answers a transfer or an adoption that is sent twice as it did the first time'(context) {
    if (await lacksTickets(context)) return;
    const [giver, taker] = context.fixture.probes;
    const ticket = 'f'.repeat(32);
    const [given, taken] = [giver.claim(context.key), taker.claim(context.key)];
    const { token } = await giver.take(given);
    const transfer = () => giver.connection.transfer!(given, ticket, long.ttl);
    assert.deepEqual([await transfer(), await transfer()], [true, true]);
    assert.equal(await giver.connection.renew(given, long.ttl, token), 0);

    const adopt = async () => ((await taker.connection.adopt!(taken, ticket)) as Grant).token;
    const adopted = await adopt();
    assert.ok(adopted! > token!);
    assert.equal(await adopt(), adopted);
    assert.equal(await taker.connection.release(taken, 0), true);
  },
};
