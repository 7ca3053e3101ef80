// Our service, for the measurements that are no steady load.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { LockBusyError, LockService, type LockHandle } from 'nestjs-distributed-lock';
import { register } from 'prom-client';
import { now } from '../../clock.js';
import type { Endpoint, ExperimentJobs } from '../../protocol.js';
import { keyOf } from '../contender.js';
import { startOurApp } from '../our-app.js';

export { open } from './with-lock.js';

const CALLERS = 256;
const IMPATIENT_WAIT = 1000;

export async function experiments(endpoint: Endpoint): Promise<ExperimentJobs> {
  const locks = (await startOurApp(endpoint)).get(LockService);
  let taken: LockHandle;
  let queued: Promise<number>[] = [];
  let keysUsed = 0;
  const freshKey = () => keyOf(String(keysUsed++));

  return {
    async take({ key, ttl }) {
      taken = await locks.acquire(key, { ttl, wait: '1m' });
      return now();
    },

    async letGo() {
      const time = now();
      await taken.release();
      return time;
    },

    async holdMany({ count, ttl, duration }) {
      const before = heapInUse();
      const held: LockHandle[] = [];
      await repeat(count, async () => held.push(await locks.acquire(freshKey(), { ttl })));
      const loopDelay = monitorEventLoopDelay({ resolution: 1 });
      loopDelay.enable();
      await sleep(duration);
      loopDelay.disable();
      const lost = held.filter((lock) => !lock.held).length;
      const heapPerLock = (heapInUse() - before) / count;
      await repeat(count, () => held.pop()!.release());
      return { lost, heapPerLock, loopDelay: loopDelay.percentile(99) / 1e6 };
    },

    async enqueue({ key, count, halfTimeOut }) {
      const timeouts: Promise<void>[] = [];
      queued = [];
      for (let waiter = 0; waiter < count; waiter++) {
        if (halfTimeOut && waiter % 2) timeouts.push(timeOut(locks, key));
        else queued.push(locks.withLock(key, () => Promise.resolve(now()), { wait: '2m' }));
      }
      await Promise.all(timeouts);
      // Requests travel in order, so this one's answer shows that the earlier ones have arrived.
      await nextTurn();
      await locks.withLock(keyOf(`marker-${process.pid}`), () => Promise.resolve());
    },

    async served() {
      const times = await Promise.all(queued);
      return { grants: times.length, lastGrant: Math.max(...times) };
    },

    async churn({ count }) {
      await repeat(count, () => locks.withLock(freshKey(), () => Promise.resolve()));
      const metrics = await register.getMetricsAsJSON();
      const metricSeries = metrics.reduce((sum, metric) => sum + metric.values.length, 0);
      return { heapBytes: heapInUse(), metricSeries };
    },
  };
}

async function timeOut(locks: LockService, key: string): Promise<void> {
  try {
    await locks.acquire(key, { wait: IMPATIENT_WAIT });
  } catch (error) {
    if (error instanceof LockBusyError) return;
    throw error;
  }
  throw new Error('A waiter was granted a key that is held');
}

async function repeat(count: number, action: () => Promise<unknown>): Promise<void> {
  let started = 0;
  const caller = async () => {
    while (started++ < count) await action();
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
}

function heapInUse(): number {
  gc!();
  return process.memoryUsage().heapUsed;
}
