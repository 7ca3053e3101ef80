import { CircuitState, ConsecutiveBreaker, circuitBreaker, handleAll } from 'cockatiel';
import type { CircuitBreakerPolicy } from 'cockatiel';
import type { Clock, Timer } from '../../core/clock.js';
import { checkOptionNames, duration, wholeNumber } from '../../core/validation.js';
import type { Duration } from '../../core/validation.js';

export interface BreakerOptions {
  /** How many store faults in a row open the breaker. Default 5. */
  threshold?: number;
  /** How often an open breaker checks whether the store is back. Default 500 ms. */
  halfOpenAfter?: Duration;
}

const ignore = (): void => undefined;

/**
 * Fails calls at once while a store is down. It probes in the background, so that no caller has to
 * wait for a probe, and it hears only of faults and what follows them, so that it costs nothing
 * while all is well.
 */
export class Breaker {
  isOpen = false;
  /** The last one before it opened. */
  lastFault: Error | undefined;
  private readonly policy: CircuitBreakerPolicy;
  private readonly probeInterval: number;
  private faulty = false;
  private probeTimer: Timer | undefined;
  private stopped = false;

  constructor(
    options: BreakerOptions,
    private readonly clock: Clock,
    private readonly ping: () => Promise<void>,
    private readonly onChange: (open: boolean) => void,
  ) {
    checkOptionNames('breaker', options, ['threshold', 'halfOpenAfter']);
    const { threshold = 5, halfOpenAfter = 500 } = options;
    this.probeInterval = duration('breaker.halfOpenAfter', halfOpenAfter, { min: 1 });
    this.policy = circuitBreaker(handleAll, {
      // The policy's own delay runs on the wall clock, which can jump; our timer does not.
      halfOpenAfter: -Infinity,
      breaker: new ConsecutiveBreaker(wholeNumber('breaker.threshold', threshold, 1)),
    });
    this.policy.onStateChange((state) => this.follow(state));
  }

  recordSuccess(): void {
    if (!this.faulty || this.isOpen) return;
    this.faulty = false;
    this.policy.execute(ignore).catch(ignore);
  }

  recordFault(error: Error): void {
    if (this.isOpen) return;
    this.faulty = true;
    this.lastFault = error;
    this.policy.execute(() => Promise.reject(error)).catch(ignore);
  }

  stop(): void {
    this.stopped = true;
    this.probeTimer?.cancel();
    this.setOpen(false);
  }

  private follow(state: CircuitState): void {
    if (this.stopped) return;
    if (state === CircuitState.Open) {
      const probe = () => void this.policy.execute(this.ping).catch(ignore);
      this.probeTimer = this.clock.setTimer(probe, this.probeInterval);
    }
    this.setOpen(state !== CircuitState.Closed);
  }

  private setOpen(open: boolean): void {
    if (open === this.isOpen) return;
    this.isOpen = open;
    this.onChange(open);
  }
}
