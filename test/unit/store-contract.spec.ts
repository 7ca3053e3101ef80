import { type LockStore, memoryStore, type StoreConnection } from 'nestjs-distributed-lock';
import { describeStoreContract } from 'nestjs-distributed-lock/testing';

type Flaw = (sound: StoreConnection) => Partial<StoreConnection>;

/** Runs one case of the contract, under a runner of our own, on a memory store with a flaw. */
async function play(title: string, flaw: Flaw): Promise<void> {
  const memory = memoryStore();
  const store: LockStore = {
    ...memory,
    connect(context) {
      const sound = memory.connect(context);
      return Object.assign(Object.create(sound), flaw(sound));
    },
  };
  const steps = new Map<string, () => Promise<void>>();
  describeStoreContract('flawed', {
    createStore: () => store,
    concurrency: 1,
    runner: {
      describe: (_, body) => body(),
      it: (name, body) => steps.set(name, body),
      beforeAll: (body) => steps.set('before', body),
      afterAll: (body) => steps.set('after', body),
    },
  });
  await steps.get('before')!();
  await steps.get(title)!().finally(steps.get('after'));
}

it.each<[string, Flaw]>([
  [
    'keeps out other processes and unrelated calls until the release',
    (sound) => ({ acquire: (claim) => sound.acquire({ ...claim, mode: 'read' }) }),
  ],
  [
    'compares keys byte for byte',
    (sound) => ({ acquire: (claim) => sound.acquire({ ...claim, key: claim.key.toLowerCase() }) }),
  ],
  ['renews only a claim that holds', () => ({ renew: async (_, ttl) => ttl })],
  [
    'keeps a released key for the linger',
    (sound) => ({ release: (claim) => sound.release(claim, 0) }),
  ],
  ['reports a loss that no renewal had noticed', () => ({ forceRelease: async () => true })],
])('"%s" fails on a store with that flaw', async (title, flaw) => {
  await expect(play(title, flaw)).rejects.toMatchObject({
    code: expect.stringMatching(/^(ERR_ASSERTION|LOCK_BUSY)$/),
  });
});
