import { now } from '../test/support/clock.js';
import { sleep, until } from '../test/support/until.js';
import type { Recorder } from './history.js';
import type { Random } from './random.js';
import type { WorkerFault } from './schedule.js';
import type { ServerFault } from './topologies.js';
import type { WorkerSlot } from './worker-slot.js';

/** Plays the schedules of all workers and of the server side by side, until `isOver`. */
export class Storm {
  serverFaults = 0;
  #runningWorkerFaults = 0;
  #sparesWorkers = false;
  #hasFailed = false;

  constructor(
    private readonly workers: number,
    private readonly isOver: () => boolean,
    private readonly record: Recorder,
  ) {}

  /** Waits for all lanes even when one fails, so that none starts a process after the clean-up. */
  async play(lanes: Promise<void>[]): Promise<void> {
    for (const lane of lanes) lane.catch(() => (this.#hasFailed = true));
    await Promise.allSettled(lanes);
    await Promise.all(lanes);
  }

  async workerLane(slot: WorkerSlot, faults: Iterable<WorkerFault>): Promise<void> {
    for (const fault of faults) {
      if (!(await this.#calm(fault.after))) return;
      // A paused holder shows nothing unless some healthy worker is there to take its key.
      while (this.#sparesWorkers || this.#runningWorkerFaults >= this.workers - 1) {
        if (!(await this.#calm(20))) return;
      }
      this.#runningWorkerFaults++;
      await slot.inflict(fault).finally(() => this.#runningWorkerFaults--);
    }
  }

  async serverLane(faults: ServerFault[], random: Random, lease: number): Promise<void> {
    for (let turn = 0; ; turn++) {
      const gap = turn === 0 ? 2 * lease : random.between(3 * lease, 6 * lease);
      if (!(await this.#calm(gap))) return;
      const fault = faults[turn % faults.length]!;
      if (fault.alone) {
        this.#sparesWorkers = true;
        await until(() => this.#runningWorkerFaults === 0, { timeout: 60_000 });
        // Workers that were cut off need a moment to connect again.
        await sleep(lease / 2);
      }
      const at = now();
      await fault.inflict();
      this.record({ type: 'fault', fault: fault.name, at, ms: Math.round(now() - at) });
      this.serverFaults++;
      this.#sparesWorkers = false;
    }
  }

  /** Waits, and resolves whether the storm goes on. */
  async #calm(ms: number): Promise<boolean> {
    const goesOn = () => !this.#hasFailed && !this.isOver();
    for (const end = now() + ms; goesOn() && now() < end;) await sleep(20);
    return goesOn();
  }
}
