import { RenewalThread } from '../../../lib/engine/thread/renewal-thread.js';
import { blockEventLoop, faultyStore, startLocks } from '../fixtures.js';

afterEach(() => jest.restoreAllMocks());

/** Stands for a thread that renews without fail, from each time that it is given terms. */
function perfectStandby() {
  let since = Infinity;
  return {
    wasRevoked: false,
    get validUntil() {
      return performance.now() > since + 500 ? performance.now() + 900 : -Infinity;
    },
    setTerms: () => void (since = performance.now()),
    onRenewed: (_, given) => given,
    stop: () => undefined,
  };
}

it("renew: 'thread' keeps a call's first key through a stall before its last", async () => {
  jest.spyOn(RenewalThread.prototype, 'prepare').mockReturnValue(undefined);
  jest.spyOn(RenewalThread.prototype, 'standbyFor').mockImplementation(perfectStandby);
  const store = Object.assign(faultyStore({ inProcess: false }), { recipe: () => undefined });
  store.faults = {
    renew: async (_, claim, ttl) => ttl,
    release: async () => true,
    acquire: (send, { key }) => {
      if (key === 'b') {
        delete store.faults.acquire;
        blockEventLoop(1100);
      }
      return send();
    },
  };
  const options = { renew: 'thread', ttl: 1000 } as const;
  expect(await startLocks({ store }).withLock(['a', 'b'], ({ held }) => held, options)).toBe(true);
});
