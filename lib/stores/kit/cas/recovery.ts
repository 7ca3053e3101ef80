import { POLL_INTERVAL } from '../../../contract/store.js';
import type { StoreContext } from '../../../contract/store.js';
import type { Timer } from '../../../core/clock.js';
import { duration } from '../../../core/validation.js';
import type { Duration } from '../../../core/validation.js';
import { EPOCH_RECORD } from './backend.js';
import type { CasRecord } from './backend.js';
import { MICROS } from './entries.js';
import { NEVER } from './records.js';
import type { Records, TimedSnapshot } from './records.js';

/** A stretch of time in which the back end is not known to have lost data. */
export interface Epoch {
  readonly server?: string;
  readonly start: number;
  readonly graceUntil: number;
  /** At least as high as all earlier tokens that anyone remembers, where the clock is not. */
  readonly floor: number;
}

/** A key's record, and all else that a change to it rests on. */
export interface Reading extends Epoch {
  readonly record: CasRecord | undefined;
  readonly now: number;
  /** A time on our own clock that precedes `now`. */
  readonly sentAt: number;
  /** The version of the epoch's record. */
  readonly epoch?: string;
}

const MOST_ATTEMPTS = 5;

/** Reads the option `restartGrace`, as ms. */
export const readGrace = (option: Duration = '2s'): number => duration('restartGrace', option);

/** A start that seems to lie ahead only shows that the clock was set back. */
export const hasRestarted = (since: number, startedAt: number | undefined, now: number): boolean =>
  startedAt !== undefined && since < startedAt && startedAt <= now;

/**
 * Notices that the back end may have lost grants: the epoch's record is gone, or is from another
 * server or an earlier run. It then starts a new epoch with a grace period, and has this process's holders reclaim.
 */
export class Recovery {
  /** Stands in for a read. */
  latest?: Reading;
  private highestToken = 0;
  private writing?: Promise<unknown>;
  private watchUntil = 0;
  private timer?: Timer;
  private closed = false;

  /** @param grace In ms. With 0, no epoch is kept. */
  constructor(
    private readonly records: Records,
    private readonly context: StoreContext,
    private readonly grace: number,
    private readonly hasHolders: () => boolean,
  ) {}

  async read(key?: string): Promise<Reading> {
    const keys = key === undefined ? [] : [key];
    if (this.grace === 0) {
      return this.accept(await this.records.read(keys), { start: 0, graceUntil: 0, floor: 0 });
    }
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const snapshot = await this.records.read([...keys, EPOCH_RECORD]);
      const record = snapshot.records.at(-1);
      const found = record && (JSON.parse(record.value) as Epoch);
      const epoch = this.correct(found, snapshot);
      if (epoch === found) return this.accept(snapshot, epoch, record?.version);
      // A slow read says little about the time, and would prolong the grace period.
      const longest = attempt === 0 ? this.grace / 4 : this.context.timeout;
      if (this.context.clock.now() - snapshot.sentAt > longest) continue;
      await (this.writing ??= this.records
        .replace(EPOCH_RECORD, snapshot, JSON.stringify(epoch), NEVER)
        .finally(() => (this.writing = undefined)));
    }
    throw new Error('The server keeps changing: all requests must go to one primary');
  }

  noteToken(token: number): void {
    this.highestToken = Math.max(this.highestToken, token);
  }

  /** Looks for a new epoch during a lease of `ttl` ms, whose renewals may be too far apart. */
  watch(ttl: number): void {
    this.watchUntil = Math.max(this.watchUntil, this.context.clock.now() + ttl);
    if (!this.timer && this.grace > 0) this.schedule();
  }

  close(): void {
    this.closed = true;
    this.timer?.cancel();
  }

  /** The epoch that should be stored, which is `found` if nothing is wrong with that. */
  private correct(found: Epoch | undefined, snapshot: TimedSnapshot): Epoch {
    const { now, sentAt, server, startedAt } = snapshot;
    const floor = Math.max(found?.floor ?? 0, this.highestToken);
    // The read may have waited, as for the statement that emptied the tables.
    const answeredAt = now + Math.ceil((this.context.clock.now() - sentAt) * MICROS);
    const isSameRun =
      found && found.server === server && !hasRestarted(found.start, startedAt, now);
    // A clock that was set back would prolong the old grace period.
    if (!isSameRun || found.start > answeredAt) {
      return { server, start: now, graceUntil: answeredAt + this.grace * MICROS, floor };
    }
    const isNew = found.graceUntil !== this.latest?.graceUntil;
    return isNew && floor > Math.max(found.floor, found.graceUntil) ? { ...found, floor } : found;
  }

  private accept(snapshot: TimedSnapshot, found: Epoch, epoch?: string): Reading {
    const { now, sentAt, server, records } = snapshot;
    const { start, graceUntil } = found;
    const floor = Math.max(found.floor, snapshot.floor ?? 0);
    const isNew = this.latest !== undefined && this.latest.graceUntil !== graceUntil;
    const reading = { record: records[0], now, sentAt, server, start, graceUntil, floor, epoch };
    this.latest = reading;
    if (isNew) this.context.listener.reconnected();
    return reading;
  }

  private schedule(): void {
    const { clock } = this.context;
    const interval = Math.min(POLL_INTERVAL, this.grace / 4);
    const check = () => {
      this.timer = undefined;
      if (clock.now() > this.watchUntil || !this.hasHolders()) return;
      this.schedule();
      // Renewals report a store that is down.
      this.read().catch(() => undefined);
    };
    if (!this.closed) this.timer = clock.setTimer(check, interval);
  }
}
