export const TICK = 100;
export const TICKS_PER_PROBE = 5;

/** Some services bill by command, so a store that nobody uses probes only once a minute. */
const TICKS_PER_IDLE_PROBE = 600;

/** A longer time between two ticks is a stall of this process. */
const LONGEST_TICK = 250;

type TickListener = (isProbeDue: boolean) => void;

/** The one timer of a store's connections. It keeps the process alive until it is stopped. */
export class Ticker {
  readonly listeners = new Set<TickListener>();
  private readonly timer = setInterval(() => this.tick(), TICK);
  private tickedAt = performance.now();
  private elapsed = 0;
  private ticksSinceProbe = 0;
  private isBusy = false;

  constructor(private readonly timeout: number) {}

  /** Time without this process's stalls, which are no fault of the server. */
  now(): number {
    return this.elapsed + Math.min(performance.now() - this.tickedAt, LONGEST_TICK);
  }

  /** For a request that is made now. It precedes the engine's, so the error can name the cause. */
  deadline(): number {
    return this.now() + 0.9 * this.timeout;
  }

  /** Asks for a probe within half a second. */
  markBusy(): void {
    this.isBusy = true;
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private tick(): void {
    this.elapsed = this.now();
    this.tickedAt = performance.now();
    const ticks = ++this.ticksSinceProbe;
    const isProbeDue = this.isBusy ? ticks % TICKS_PER_PROBE === 0 : ticks >= TICKS_PER_IDLE_PROBE;
    if (isProbeDue) [this.ticksSinceProbe, this.isBusy] = [0, false];
    for (const listener of this.listeners) listener(isProbeDue);
  }
}
