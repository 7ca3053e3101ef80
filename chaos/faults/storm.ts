import { now } from '../../test/support/clock.js';
import { sleep, until } from '../../test/support/until.js';
import type { Effect, Recorder } from '../history.js';
import { RESTART_GRACE } from '../limits.js';
import type { Random } from '../random.js';
import type { WorkerSlot } from '../worker-slot.js';
import type { WorkerFault } from './worker-faults.js';

export interface ServerFault {
  name: string;
  /** Holders must be able to reclaim their locks, so no other fault runs during the grace period. */
  losesData?: boolean;
  /** `during` records the effects of a phase, for as long as its action takes. */
  inflict(during: <T>(effects: Effect[], action: () => Promise<T>) => Promise<T>): Promise<unknown>;
}

/** Plays the schedules of all workers and of the server side by side, until `isOver`. */
export class Storm {
  serverFaults = 0;
  #runningWorkerFaults = 0;
  #sparesWorkers = false;
  #hasFailed = false;
  readonly #start = now();

  constructor(
    private readonly workers: number,
    private readonly scale: number,
    private readonly isOver: () => boolean,
    private readonly record: Recorder,
  ) {}

  /** Waits for all lanes even when one fails, so that none starts a process after the clean-up. */
  async play(lanes: Promise<void>[]): Promise<void> {
    for (const lane of lanes) lane.catch(() => (this.#hasFailed = true));
    // The earliest failure is the cause, and those of other lanes may follow from it.
    await Promise.all(lanes).finally(() => Promise.allSettled(lanes));
  }

  async workerLane(slot: WorkerSlot, faults: Iterable<WorkerFault>): Promise<void> {
    for (const fault of faults) {
      if (!(await this.#calm(fault.after))) return;
      while (!this.#allowsWorkerFault()) if (!(await this.#calm(20))) return;
      this.#runningWorkerFaults++;
      await slot.inflict(fault).finally(() => this.#runningWorkerFaults--);
    }
  }

  /** The first round of faults follows without long gaps, so that a short run has them all. */
  async serverLane(faults: ServerFault[], random: Random): Promise<void> {
    const { scale } = this;
    for (let turn = 0; ; turn++) {
      const gap = turn === 0 ? 2 : turn < faults.length ? 1 : 4 + 4 * random.fraction();
      if (!(await this.#calm(gap * scale))) return;
      const fault = faults[turn % faults.length]!;
      if (fault.losesData) {
        this.#sparesWorkers = true;
        await until(() => this.#runningWorkerFaults === 0, { timeout: 60_000 });
        // Workers that were cut off need a moment to connect again.
        await sleep(scale / 2);
      }
      await this.#inflict(fault);
      if (fault.losesData) await sleep(RESTART_GRACE);
      this.serverFaults++;
      this.#sparesWorkers = false;
    }
  }

  async #inflict(fault: ServerFault): Promise<void> {
    let phases = 0;
    await fault.inflict(async (effects, action) => {
      const isFirst = phases++ === 0;
      const at = now();
      const result = await action();
      const ms = Math.round(now() - at);
      this.record({ type: 'fault', fault: fault.name, effects, at, ms, uncounted: !isFirst });
      return result;
    });
  }

  #allowsWorkerFault(): boolean {
    // Faults come in waves. Without lulls, paused workers would block the hot keys all the time,
    // and no fault would strike in the middle of a hand-over.
    const isLull = ((now() - this.#start) / this.scale) % 8 > 4;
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
