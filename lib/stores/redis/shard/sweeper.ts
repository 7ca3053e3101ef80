import { randomInt } from 'node:crypto';
import type { Clock, Timer } from '../../../core/clock.js';

/** What sweep.lua returns. */
export type SweptPage = [cursor: string, seen: number, expired: number];

/** Traffic pays for a sweep after this many requests, or ms. An idle connection sends none. */
const REQUESTS_PER_SWEEP = 2000;
const SWEEP_INTERVAL = 5000;

/** A sweep goes on to the next page for as long as this share of the last one had expired. */
const TOLERATED_SHARE = 0.1;

const FIRST_PAUSE = 1000;

/** Removes expired records from a hash, the way Redis removes expired keys. */
export class Sweeper {
  /** Short-lived processes would otherwise all sweep the same page. */
  private cursor = `${randomInt(2 ** 32)}`;
  private requests = 0;
  private dueAt = 0;
  private sweeping = false;
  /** When the last record that this connection left behind will expire. */
  private leftUntil = 0;
  private pause = FIRST_PAUSE;
  private timer?: Timer;

  constructor(
    private readonly clock: Clock,
    private readonly sweepPage: (cursor: string) => Promise<SweptPage>,
  ) {}

  count(requests: number, now: number): void {
    this.requests += requests;
    if (this.requests >= REQUESTS_PER_SWEEP || now >= this.dueAt) void this.sweep();
  }

  /** No one will release this record, and there may be no traffic when it expires. */
  leftBehind(ttl: number): void {
    this.leftUntil = Math.max(this.leftUntil, this.clock.now() + ttl);
    if (this.timer && this.pause === FIRST_PAUSE) return;
    this.pause = FIRST_PAUSE;
    this.schedule();
  }

  stop(): void {
    this.timer?.cancel();
  }

  private schedule(): void {
    this.timer?.cancel();
    this.timer = this.clock.setTimer((firedAt) => {
      this.timer = undefined;
      void this.sweep();
      this.pause *= 2;
      if (firedAt < this.leftUntil + FIRST_PAUSE / 2) this.schedule();
    }, this.pause);
  }

  private async sweep(): Promise<void> {
    if (this.sweeping) return;
    this.sweeping = true;
    try {
      for (let goesOn = true; goesOn;) {
        const [cursor, seen, expired] = await this.sweepPage(this.cursor);
        // The end of the hash cuts a page short, and the start may be unswept.
        const wraps = cursor === '0' && this.cursor !== '0';
        goesOn =
          wraps || (expired > 0 ? expired >= seen * TOLERATED_SHARE : seen === 0 && cursor !== '0');
        this.cursor = cursor;
      }
    } catch {
      // The requests that failed with it report the fault, and the next sweep starts from here.
    }
    this.sweeping = false;
    this.requests = 0;
    this.dueAt = this.clock.now() + SWEEP_INTERVAL;
  }
}
