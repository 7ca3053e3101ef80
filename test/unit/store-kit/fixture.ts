import { createLockService, type LockService } from 'nestjs-distributed-lock';
import { casStore } from 'nestjs-distributed-lock/store-kit';
import { Probe } from '../../../lib/testing/contract/probe.js';
import { until } from '../../support/until.js';
import { MapServer } from './map-backend.js';

/** A new server for each test. What a test opens is closed. */
export function useMapServer(parts: 'plain' | 'full') {
  const opened: { close(): Promise<void> }[] = [];
  const kit = {
    server: new MapServer(),

    store(restartGrace = 0) {
      const { server } = kit;
      return casStore({ kind: 'map', connect: (context) => server[parts](context), restartGrace });
    },

    /** A lock service, which stands for a process. */
    locks(restartGrace = 0): LockService {
      const locks = createLockService({
        store: kit.store(restartGrace),
        defaults: { wait: '50s', ttl: '60s' },
        storeTimeout: '15s',
        shutdownTimeout: 100,
        logger: false,
      });
      opened.push(locks);
      return locks;
    },

    probe(restartGrace = 0): Probe {
      const probe = new Probe(kit.store(restartGrace));
      opened.push(probe);
      return probe;
    },
  };
  beforeEach(() => void (kit.server = new MapServer()));
  afterEach(() => Promise.all(opened.splice(0).map((one) => one.close())));
  return kit;
}

export const untilWaiting = (locks: LockService, key: string, count: number) =>
  until(async () => (await locks.inspect(key)).waiters.length === count);
