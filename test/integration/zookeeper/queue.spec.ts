import fc from 'fast-check';
import { LockBusyError, LockStoreError, type LockOptions } from 'nestjs-distributed-lock';
import { admit } from '../../../lib/contract/admission.js';
import type { Claim } from '../../../lib/contract/store.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { hasWaiters, newClaim, unique, useZookeeper } from './fixture.js';

const zk = useZookeeper();
const LONG = { wait: '3m', ttl: '1m' } as const;
const SESSION = { sessionTimeout: '60s' } as const;

/** A service, and the bytes that pass between it and the server. */
async function metered(traffic: { bytes: number }, moduleOptions = {}) {
  const { proxy, locks } = await zk.proxied(SESSION, moduleOptions);
  const count = (chunk: Buffer) => ((traffic.bytes += chunk.length), false);
  proxy.holdBack(count, 'requests');
  proxy.holdBack(count, 'replies');
  return locks;
}

describe('a burst on one held key', () => {
  it('queues 5,000 callers in order and at linear cost, and holds up no other key', async () => {
    const [traffic, other, key] = [{ bytes: 0 }, zk.service(), unique('burst')];
    const [client, locks] = [await zk.client(), await metered(traffic, { storeTimeout: '5s' })];
    const holder = await other.acquire(key);
    const served: number[] = [];
    const calls = times(5000, (index) => locks.withLock(key, () => served.push(index), LONG));
    await locks.withLock(unique('other'), () => {});
    const nodes = async () => (await client.stat(`/locks/${key}`)).numChildren;
    expect(await nodes()).toBeLessThan(2500);

    await Promise.race([calls, until(async () => (await nodes()) === 5001, { timeout: 60_000 })]);
    expect(traffic.bytes / 5000).toBeLessThan(1000);
    await holder.release();
    await calls;
    expect(served).toEqual(Array.from({ length: 5000 }, (_, index) => index));
  }, 240_000);

  it.each([{ wait: 0 }, { wait: 200 }])(
    'is busy, not a fault, on a slow link with %j',
    async (options) => {
      const { proxy, locks } = await zk.proxied(SESSION, { storeTimeout: 3000 });
      const [other, key] = [zk.service(), unique('slow')];
      await other.acquire(key);
      // Sixteen rounds of joins, which together take longer than the store's timeout.
      proxy.delay(options.wait === 0 ? 40 : 100);
      const errors = await times(1000, () => locks.acquire(key, options).catch((error) => error));
      expect(new Set(errors.map((error) => error.constructor))).toEqual(new Set([LockBusyError]));
      await hasWaiters(other, key, 0);
    },
  );

  it('fails as a whole when the server is silent, and leaves nothing', async () => {
    const { proxy, locks } = await zk.proxied(SESSION, { storeTimeout: 1000 });
    const key = unique('silent');
    proxy.freeze();
    const errors = await times(300, () => locks.acquire(key, LONG).catch((error) => error));
    expect(new Set(errors.map((error) => error.constructor))).toEqual(new Set([LockStoreError]));
    proxy.thaw();
    await until(() => locks.withLock(key, () => true));
    await until(async () => (await zk.service().inspect(key)).holders.length === 0);
  });
});

it('keeps exclusion and token order in a long queue whose connections are cut', async () => {
  const [sides, key] = [await times(2, () => zk.proxied(SESSION)), unique('cut')];
  const tokens: number[] = [];
  let inside = 0;
  const work = async ({ token }: { token: number }) => {
    expect(++inside).toBe(1);
    const count = tokens.push(token);
    if (count % 20 === 0) setTimeout(() => sides[(count / 20) % 2]!.proxy.cut(), count % 3);
    await new Promise(setImmediate);
    inside--;
  };
  await times(200, async (caller) => {
    for (let round = 0; round < 2; round++)
      await sides[caller % 2]!.locks.withLock(key, work, LONG);
  });
  expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
  expect(tokens).toHaveLength(400);
  expect(await sides[0]!.locks.inspect(key)).toEqual({ holders: [], waiters: [] });
});

describe.each<LockOptions>([{}, { permits: 3 }])('the cost of a grant with %j', (options) => {
  /** Callers in three processes, each of which comes back as soon as it has been served. */
  async function bytesPerGrant(waiters: number): Promise<number> {
    const [traffic, key] = [{ bytes: 0 }, unique('cost')];
    const services = await times(3, () => metered(traffic));
    let calls = 0;
    await times(waiters, async (caller) => {
      while (calls++ < waiters + 400) {
        await services[caller % 3]!.withLock(key, () => {}, { ...LONG, ...options });
      }
    });
    return traffic.bytes / (waiters + 400);
  }

  it('is within twice as many bytes at 2,000 waiters as at 200', async () => {
    const few = await bytesPerGrant(200);
    expect(await bytesPerGrant(2000)).toBeLessThan(2 * few);
  }, 240_000);
});

describe('a long queue, with nobody polling', () => {
  /** Three connections whose claims ask again only when they are woken. */
  function setUp() {
    const claims = new Map<number, { claim: Claim; owner: number }>();
    const tokens = new Map<number, number>();
    const ask = async (id: number) => {
      const { claim, owner } = claims.get(id) ?? {};
      const answer = claim && (await connections[owner!]!.acquire(claim));
      if (answer?.status === 'granted' && claims.has(id)) tokens.set(id, answer.token!);
    };
    const connections = [0, 1, 2].map(() =>
      zk.connection(SESSION, { onWake: (id) => void ask(id) }),
    );
    return {
      claims,
      tokens,
      connections,
      async join(owner: number, claim: Claim) {
        claims.set(claim.id, { claim, owner });
        await ask(claim.id);
        return claim;
      },
      async leave({ id }: Claim) {
        const { claim, owner } = claims.get(id)!;
        claims.delete(id);
        tokens.delete(id);
        await connections[owner]!.release(claim, 0);
      },
    };
  }

  const readOrWrite = fc.record({ mode: fc.constantFrom<Claim['mode']>('read', 'read', 'write') });
  const weighted = fc.record({ permits: fc.constant(5), weight: fc.constantFrom(1, 1, 2, 3, 5) });

  it.each<[string, fc.Arbitrary<Partial<Claim>>]>([
    ['readers and writers', readOrWrite],
    ['weighted permits', weighted],
  ])('admits %s just as the admission rule says', async (_, access) => {
    const { claims, tokens, join, leave } = setUp();
    const key = unique('model');
    const step = fc.record({ access, owner: fc.nat(2), pick: fc.nat(), kind: fc.nat(9) });
    const steps = fc.sample(step, { seed: 1, numRuns: 500 });
    for (const [index, { access, owner, pick, kind }] of steps.entries()) {
      const queue = () => [...claims.values()].map(({ claim }) => claim);
      if (index < 150 || kind < 4) await join(owner, newClaim(key, access));
      // Mostly a holder; else any, or one near the front, where the watches are.
      else await leave(queue()[pick % (kind < 8 ? tokens.size : kind < 9 ? 8 : claims.size)]!);

      const expected = admit([], queue()).map(({ id }) => id);
      await until(() => expected.every((id) => tokens.has(id)), { interval: 1 });
      expect([...tokens.keys()].sort((a, b) => a - b)).toEqual(expected);
    }
  });

  async function behindHolder(fields: Partial<Claim> = {}) {
    const [scene, key] = [setUp(), unique('long')];
    const first = await scene.join(0, newClaim(key));
    const second = await scene.join(0, newClaim(key, fields));
    const rest = await times(60, () => scene.join(2, newClaim(key)));
    // The next one lists the whole queue, and so reads single nodes from then on.
    await scene.leave(rest.shift()!);
    return { ...scene, key, first, second, rest };
  }

  it('respects a hold that was made after its snapshot, once the holder has died', async () => {
    const { tokens, connections, leave, first, second, rest } = await behindHolder({
      holdAtLeast: 1500,
    });
    const before = performance.now();
    await leave(first);
    await until(() => tokens.has(second.id));
    await connections[0]!.close();
    await until(() => tokens.has(rest[0]!.id));
    expect(performance.now() - before).toBeGreaterThan(1490);
  });

  it('lets in no waiter whose node was deleted, but queues it again', async () => {
    const { tokens, leave, key, first, second, rest } = await behindHolder();
    const client = await zk.client();
    const bySequence = (a: string, b: string) => a.slice(-10).localeCompare(b.slice(-10));
    const names = (await client.children(`/locks/${key}`)).sort(bySequence);
    await client.remove(`/locks/${key}/${names[2]}`);
    await Promise.all([first, second].map(leave));
    await until(() => tokens.size > 0);
    await until(async () => (await client.children(`/locks/${key}`)).length === rest.length);
    await sleep(100);
    expect([...tokens.keys()]).toEqual([rest[1]!.id]);
  });
});
