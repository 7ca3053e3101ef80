import type { HistoryEvent } from '../history.js';
import { SimulatedServer } from './backend.js';
import { SimulatedProcess } from './process.js';
import type { Scenario } from './scenario.js';
import { storeOf } from './tasks.js';
import { VirtualTime } from './virtual-time.js';

/** Stands for the holder of a key that a ticket or `holdAtLeast` keeps taken. */
export const NOBODY = -1;

/** The servers, the processes and the history of one simulation. */
export class World {
  readonly time = new VirtualTime();
  readonly servers: SimulatedServer[];
  readonly processes: SimulatedProcess[];
  /** Suffers no fault of its own. It forces releases, and looks for what is left at the end. */
  readonly operator: SimulatedProcess;
  lastRecordAt = 0;
  readonly #events: { event: HistoryEvent; at: number }[] = [];
  #ids = 0;

  constructor(readonly scenario: Scenario) {
    const traits = new Set(scenario.backend);
    this.servers = [1, 2].map(() => new SimulatedServer(this.time, traits));
    this.processes = scenario.callers.map((_, pid) => new SimulatedProcess(this, pid));
    this.operator = new SimulatedProcess(this, this.processes.length);
  }

  get mayLoseLocks(): boolean {
    return this.scenario.faults.some(({ fault }) => /wipe|roll-back|force-release/.test(fault));
  }

  /** In order of true time. A process that stalls records its events ahead of the others. */
  get history(): HistoryEvent[] {
    return this.#events.toSorted((a, b) => a.at - b.at).map(({ event }) => event);
  }

  record(event: HistoryEvent, process?: SimulatedProcess): void {
    this.lastRecordAt = process?.clock.trueTime ?? this.time.now;
    this.#events.push({ event, at: this.lastRecordAt });
  }

  complain(message: string): void {
    this.record({ type: 'anomaly', message });
  }

  nextId(pid: number): string {
    return `${pid === NOBODY ? 'nobody' : `p${pid}`}#${this.#ids++}`;
  }

  storeOf(key: string): string {
    return storeOf(key, this.scenario.features);
  }
}
