import { Child } from '../child.js';
import { until } from '../until.js';

export interface AppSettings {
  url: string;
  ttl: number;
  longTtl: number;
}

/** `short` and `long` wait for the key, and differ in their ttl. `once` does not wait. */
type Method = 'short' | 'long' | 'once';

export interface RunOptions {
  /** The work blocks the event loop until this file exists, makes a nested call, and ends. */
  blockUntilFile?: string;
  /** So many more callers take other keys in a loop, until this call has settled. */
  otherCallers?: number;
}

export type AppCommand =
  | ({ type: 'run'; id: number; key: string; method: Method } & RunOptions)
  | { type: 'burst'; id: number; keys: string[]; blockFor: number }
  | { type: 'finish'; id: number }
  | { type: 'skew'; ms: number }
  | { type: 'close' };

interface Entered {
  at: number;
  token?: number;
}

interface Settled {
  /** `ok`, or the error's code. */
  outcome: string;
  took: number;
  /** What the lock's handle said when the work ended. */
  held?: boolean;
  aborted?: boolean;
}

export type AppReport = { id: number } & (
  ({ type: 'entered' } & Entered) | ({ type: 'settled' } & Settled)
);

/** One call of a locked method. Its work lasts until `finish`. */
export interface Call {
  entered(): Promise<Entered>;
  finish(): Promise<Settled>;
}

/** Drives the Nest application of app.ts. */
export class AppProcess extends Child<AppCommand, AppReport> {
  url?: string;
  readonly #calls: { entered?: Entered; settled?: Settled }[];

  constructor() {
    const calls: { entered?: Entered; settled?: Settled }[] = [];
    super((report) => Object.assign(calls[report.id]!, { [report.type]: report }));
    this.#calls = calls;
  }

  boot(settings: AppSettings, timeZone: string): Promise<this> {
    this.url = settings.url;
    return this.start('test/support/faults/app.ts', settings, { TZ: timeZone });
  }

  call(method: Method, key: string, options: RunOptions = {}): Call {
    return this.#track((id) => ({ type: 'run', id, key, method, ...options }));
  }

  /** Asks for each key and blocks the event loop in the same tick. Gives the distinct outcomes. */
  async burst(keys: string[], blockFor: number): Promise<string> {
    return (await this.#track((id) => ({ type: 'burst', id, keys, blockFor })).finish()).outcome;
  }

  #track(command: (id: number) => AppCommand): Call {
    const id = this.#calls.push({}) - 1;
    const state = this.#calls[id]!;
    this.send(command(id));
    const awaitReport = async <T>(read: () => T | undefined): Promise<T> => {
      await until(() => read() ?? this.exit !== undefined, { timeout: 40_000, interval: 5 });
      const report = read();
      if (!report) throw new Error(`The app ended with ${this.exit}:\n${this.stderr}`);
      return report;
    };
    return {
      entered: async () => {
        await awaitReport(() => state.entered ?? state.settled);
        if (!state.entered) throw new Error(`The call failed with ${state.settled!.outcome}`);
        return state.entered;
      },
      finish: () => {
        this.send({ type: 'finish', id });
        return awaitReport(() => state.settled);
      },
    };
  }

  finishAll(): void {
    this.#calls.forEach(({ settled }, id) => settled ?? this.send({ type: 'finish', id }));
  }

  /** Locks the key if it is free, unlocks it, and gives the outcome. */
  async tryKey(key: string): Promise<string> {
    return (await this.call('once', key).finish()).outcome;
  }
}
