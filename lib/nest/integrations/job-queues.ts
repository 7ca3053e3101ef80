import { withMembers } from './discovery.js';
import type { Intake } from './intake.js';
import { around, asNewOwner } from './patch.js';
import type { AnyFunction } from './patch.js';

/** The `Worker` of BullMQ, or the `Queue` of Bull. */
interface Worker {
  processJob: AnyFunction;
  getNextJob: AnyFunction;
  close(): Promise<void>;
}

/** Bull has one class for both ends of a queue. */
interface BullQueue extends Worker {
  /** Resolves the next job, if it has fetched one. */
  processJob: (job: unknown) => Promise<unknown>;
  addBulk: AnyFunction;
  pause(isLocal: true): Promise<void>;
  readonly closing?: Promise<void>;
}

/** The `WorkerHost` of @nestjs/bullmq, whose `worker` throws until `_worker` is set. */
interface WorkerHost {
  worker: Worker;
  _worker?: Worker;
}

interface BullExplorer {
  registerWorkers: AnyFunction;
}

/** Makes each job a new owner, and stops the workers before locks are refused. */
export function isolateWorkers(instances: readonly object[], intake: Intake): void {
  const hosts = withMembers<WorkerHost>(instances, 'worker');
  const workers = new Set<Worker>();

  const findWorkers = () => {
    const candidates = [...instances, ...hosts.flatMap((host) => host._worker ?? [])];
    for (const worker of withMembers<Worker>(candidates, 'processJob', 'getNextJob', 'close')) {
      if (workers.has(worker)) continue;
      workers.add(worker);
      around(worker, 'processJob', asNewOwner);
      if (isBullQueue(worker)) finishFetchedJobs(worker, intake);
    }
  };

  // The workers are made before our hook or after it, by import order, or by hand at any time.
  findWorkers();
  for (const explorer of withMembers<BullExplorer>(instances, 'registerWorkers')) {
    around(explorer, 'registerWorkers', (proceed) => (proceed(), findWorkers()));
  }
  intake.onStop(() => [...workers].map(stop));
}

function isBullQueue(worker: Worker): worker is BullQueue {
  return 'addBulk' in worker;
}

/** A paused queue would leave a job that it has fetched active, until that counts as stalled. */
function finishFetchedJobs(queue: BullQueue, intake: Intake): void {
  around(queue, 'processJob', async (proceed) => {
    const next = await proceed();
    return next && intake.isStopped ? queue.processJob(next) : next;
  });
}

/** Resolves when the running jobs have ended. */
function stop(worker: Worker): Promise<void> {
  // Closing may be repeated, as @nestjs/bullmq will.
  if (!isBullQueue(worker)) return worker.close();
  // Holders may still add jobs, so it stays open.
  return worker.closing ?? worker.pause(true);
}
