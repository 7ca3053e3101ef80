import { AsyncResource } from 'node:async_hooks';
import { setImmediate } from 'node:timers';
import type { Clock, Timer } from 'nestjs-distributed-lock';

interface Event {
  readonly at: number;
  readonly run: () => void;
}

/** How many events share one turn of Node's event loop, which is slower than they are. */
const BATCH = 64;

/** Runs events in order of their virtual time, and each one's promise callbacks before the next. */
export class VirtualTime {
  now = 0;
  events = 0;
  /** The latest first. It stays short, so a sorted array is as fast as a heap. */
  readonly #queue: Event[] = [];

  /** Returns a function that cancels the event. */
  schedule(at: number, run: () => void): () => void {
    const event = { at: Math.max(at, this.now), run };
    let index = this.#queue.length;
    while (index > 0 && this.#queue[index - 1]!.at <= event.at) index--;
    this.#queue.splice(index, 0, event);
    return () => {
      const position = this.#queue.lastIndexOf(event);
      if (position >= 0) this.#queue.splice(position, 1);
    };
  }

  get nextAt(): number {
    return this.#queue.at(-1)?.at ?? Infinity;
  }

  /** Resolves when `isDone`, or when no event is left. */
  runUntil(isDone: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      let isOver = false;
      let left = 0;
      // Node runs the promise callbacks between two immediates, even of one turn.
      const refill = () => {
        for (; left < BATCH; left++) setImmediate(step);
      };
      const step = () => {
        if (isOver) return;
        isOver = this.#queue.length === 0 || isDone();
        if (isOver) return resolve();
        if (--left === 0) refill();
        const { at, run } = this.#queue.pop()!;
        this.now = at;
        this.events++;
        run();
      };
      refill();
    });
  }
}

/** The time that one turn of a process's event loop takes. */
const TURN = 0.01;

/**
 * One process's view of virtual time. A stall moves that view ahead at once, and the process gets
 * no event until the others have caught up. So it can stall in the middle of synchronous code.
 */
export class ProcessClock implements Clock {
  isAlive = true;
  /** Its timers that have yet to fire. */
  readonly timers = new Set<{ keepsAlive: boolean }>();
  #busyUntil = 0;
  #trap: { readings: number; spring: () => void } | undefined;

  /** @param rate How fast its clock runs against true time. */
  constructor(
    private readonly time: VirtualTime,
    private readonly offset = 0,
    private readonly rate = 1,
  ) {}

  /** True time, which the process itself cannot read. */
  get trueTime(): number {
    return Math.max(this.time.now, this.#busyUntil);
  }

  now(): number {
    const trap = this.#trap;
    if (trap && --trap.readings === 0) trap.spring();
    return this.offset + this.trueTime * this.rate;
  }

  /** Gives a true time that is later than any before, so that the order of events shows. */
  tick(): number {
    this.stall(1e-5);
    return this.trueTime;
  }

  stall(ms: number): void {
    this.#busyUntil = this.trueTime + ms;
  }

  /** Calls back in the middle of whatever code makes that reading of the clock. */
  atReading(readings: number, spring: () => void): void {
    this.#trap = { readings, spring };
  }

  /** Calls back at the true time `at`, or as soon after it as the process runs. */
  deliver(at: number, callback: () => void): () => void {
    const attempt = () => {
      if (!this.isAlive) return;
      if (this.#busyUntil <= this.time.now) callback();
      else cancel = this.time.schedule(this.#busyUntil, attempt);
    };
    let cancel = this.time.schedule(at, attempt);
    return () => cancel();
  }

  setTimer(callback: (firedAt: number) => void, delay: number): Timer {
    const context = new AsyncResource('Timer');
    const timer = {
      orphaned: false,
      keepsAlive: false,
      keepAlive: (on: boolean) => void (timer.keepsAlive = on),
      cancel: () => (this.timers.delete(timer), cancel()),
    };
    this.timers.add(timer);
    let cancel = this.deliver(this.#after(delay), () => {
      const firedAt = this.now();
      // Input that has arrived meanwhile is read first.
      cancel = this.deliver(this.trueTime + TURN, () => {
        this.timers.delete(timer);
        context.runInAsyncScope(callback, undefined, firedAt);
      });
    });
    return timer;
  }

  defer(callback: () => void): void {
    const context = new AsyncResource('Immediate');
    this.deliver(this.trueTime + TURN, () => context.runInAsyncScope(callback));
  }

  sleep(delay: number): Promise<void> {
    return new Promise((resolve) => this.deliver(this.#after(delay), resolve));
  }

  #after(delay: number): number {
    return this.trueTime + Math.max(Math.ceil(delay), 1) / this.rate + TURN;
  }
}
