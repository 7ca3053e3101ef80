import fc from 'fast-check';
import { admit, createLockService, memoryStore } from 'nestjs-distributed-lock';
import type { Claim, LockStore } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { Probe } from '../../../lib/testing/contract/probe.js';
import { type RedisServer, startRedis } from '../../support/servers/redis.js';
import { ACCESSES, anAccess, FAMILIES } from './model.js';
import { type Step, World } from './world.js';

const SEED = 20_270_102;

let server: RedisServer;
let keys = 0;

beforeAll(async () => {
  server = await startRedis();
});
afterAll(() => server?.stop());

const redis = () => redisStore(server.url, { restartGrace: 0 });
const pick = fc.nat(5);

const scripts = fc.constantFrom(...FAMILIES).chain((family) => {
  const step = (weight: number, name: Step['do'], fields = {}) => ({
    weight,
    arbitrary: fc.record({ do: fc.constant(name), ...fields }) as fc.Arbitrary<Step>,
  });
  const waits = fc.constantFrom(true, true, true, false);
  const steps = fc.oneof(
    step(10, 'ask', { client: fc.nat(2), access: anAccess(family), waits }),
    step(4, 'release', { pick }),
    step(2, 'nest', { pick, access: anAccess(Object.values(ACCESSES)) }),
    step(2, 'cancel', { pick }),
    step(1, 'expire', { pick }),
    step(1, 'evict'),
  );
  return fc.array(steps, { maxLength: 30, size: 'max' });
});

it.each<[string, () => LockStore]>([
  ['memory', memoryStore],
  ['Redis', redis],
])('follows the model on %s through random mixes of calls', async (_, createStore) => {
  const store = createStore();
  const options = { store, storeTimeout: '10s', logger: false } as const;
  const clients = [1, 2, 3].map(() => createLockService(options));
  const ends = new Set<string>();
  const property = fc.asyncProperty(scripts, async (steps) => {
    const world = new World(clients, `model:${keys++}`);
    await world.play(steps);
    world.ends.forEach((end) => ends.add(end));
  });
  try {
    // Shrinking would wait out a timeout for each failure that it tries.
    await fc.assert(property, { seed: SEED, numRuns: 60, endOnFailure: true });
  } finally {
    await Promise.all(clients.map((client) => client.close()));
  }
  expect([...ends].sort()).toEqual(['LOCK_BUSY', 'LOCK_LOST', 'LOCK_USAGE', 'cancelled', 'ok']);
});

it("has Redis's scripts admit the same claims as the shared admission rule", async () => {
  const probe = new Probe(redis());
  const { connection } = probe;
  const moves = fc.constantFrom(...FAMILIES).chain((family) =>
    fc.array(fc.oneof(fc.constantFrom(...family), fc.constantFrom(...family), fc.nat(20)), {
      maxLength: 24,
      size: 'max',
    }),
  );

  const property = fc.asyncProperty(moves, async (script) => {
    const key = `admission:${keys++}`;
    let holders: Claim[] = [];
    let queue: Claim[] = [];
    for (const move of script) {
      if (typeof move === 'number') {
        const claim = [...holders, ...queue][move % (holders.length + queue.length)];
        if (!claim) continue;
        expect(await connection.release(claim, 0)).toBe(holders.includes(claim));
        holders = holders.filter((other) => other !== claim);
        queue = queue.filter((other) => other !== claim);
      } else {
        queue.push(probe.claim(key, { ...move, queue: true }));
      }
      holders.push(...queue.splice(0, admit(holders, queue).length));

      const claims = [...holders, ...queue];
      const answers = await Promise.all(claims.map((claim) => connection.acquire(claim)));
      expect(answers.map(({ status }) => status)).toEqual(
        claims.map((claim) => (holders.includes(claim) ? 'granted' : 'taken')),
      );
    }
  });
  try {
    await fc.assert(property, { seed: SEED, numRuns: 100 });
  } finally {
    await probe.close();
  }
});
