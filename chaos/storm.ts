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
  readonly #start = now();

  constructor(
    private readonly workers: number,
    private readonly lease: number,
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
      while (!this.#allowsWorkerFault()) if (!(await this.#calm(20))) return;
      this.#runningWorkerFaults++;
      await slot.inflict(fault).finally(() => this.#runningWorkerFaults--);
    }
  }

  async serverLane(faults: ServerFault[], random: Random): Promise<void> {
    const { lease } = this;
    for (let turn = 0; ; turn++) {
      const gap = turn === 0 ? 2 * lease : random.between(6 * lease, 12 * lease);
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

  #allowsWorkerFault(): boolean {
    // Faults come in waves. Without lulls, paused workers would block the hot keys all the time,
    // and no fault would strike in the middle of a hand-over.
    const isLull = ((now() - this.#start) / this.lease) % 8 > 4;
    // A paused holder shows nothing unless some healthy worker is there to take its key.
    const isLastHealthy = this.#runningWorkerFaults >= this.workers - 1;
    return !(isLull || isLastHealthy || this.#sparesWorkers);
  }

  /** Waits, and resolves whether the storm goes on. */
  async #calm(ms: number): Promise<boolean> {
    const goesOn = () => !this.#hasFailed && !this.isOver();
    for (const end = now() + ms; goesOn() && now() < end;) await sleep(20);
    return goesOn();
  }
}
