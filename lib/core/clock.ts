// Taken from Node's own modules, where a test's fake timers do not reach.
import { setImmediate as realSetImmediate } from 'node:timers';
import { setTimeout as realSleep } from 'node:timers/promises';
import { knownSuspendedTime, suspendedTime } from './suspension.js';

export interface Timer {
  /** Whether it can no longer fire, because a test has swapped real timers for fake ones or back. */
  readonly orphaned: boolean;
  /** A timer keeps the process alive only while this is on. */
  keepAlive(on: boolean): void;
  cancel(): void;
}

/** The source of time, so that a simulation can supply its own. Times are in milliseconds. */
export interface Clock {
  /** Monotonic. On the system's clock it is `performance.now()`, plus any time spent suspended. */
  now(): number;
  /**
   * Calls back after `delay`, once the input that arrived meanwhile has been read. So after a stall
   * a reply that came in time is seen before its deadline. `firedAt` precedes that reading.
   */
  setTimer(callback: (firedAt: number) => void, delay: number): Timer;
  /** Calls back in the next turn of the event loop, even under a test's fake timers. */
  defer(callback: () => void): void;
  /** Keeps the process alive, and resolves even under a test's fake timers. */
  sleep(delay: number): Promise<void>;
}

/** Node's timers overflow past this. */
export const LONGEST_DELAY = 2 ** 31 - 1;

// The global `performance` is a slow getter. It changes only when a test swaps the timers too.
let globals = { setTimeout, performance };

function now(): number {
  if (globals.setTimeout !== setTimeout) globals = { setTimeout, performance };
  const running = globals.performance.now();
  return running + suspendedTime(running);
}

class SystemTimer implements Timer {
  private readonly source = setTimeout;
  private readonly timeout: NodeJS.Timeout;
  private cancelled = false;

  constructor(callback: (firedAt: number) => void, delay: number) {
    const fire = (firedAt: number): void => {
      if (!this.cancelled) callback(firedAt);
    };
    this.timeout = setTimeout(
      // An idle timer may fire after a test runner has taken `Date` away, so this does not look anew.
      () => setImmediate(fire, performance.now() + knownSuspendedTime()),
      Math.min(Math.max(Math.ceil(delay), 1), LONGEST_DELAY),
    ).unref();
  }

  get orphaned(): boolean {
    return this.source !== setTimeout;
  }

  keepAlive(on: boolean): void {
    if (on) this.timeout.ref();
    else this.timeout.unref();
  }

  cancel(): void {
    this.cancelled = true;
    clearTimeout(this.timeout);
  }
}

export const systemClock: Clock = {
  now,
  setTimer: (callback, delay) => new SystemTimer(callback, delay),
  defer: (callback) => void realSetImmediate(callback),
  sleep: (delay) => realSleep(delay),
};
