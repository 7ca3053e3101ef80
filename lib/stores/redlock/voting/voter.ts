import { systemClock } from '../../../core/clock.js';
import { redacted } from '../../redis-client/errors.js';
import type { Tally, Vote } from './tally.js';
import type { ServerConnection } from '../server.js';
import { newCopy, LockAttempt } from './attempt.js';
import type { Copy } from './attempt.js';

export type StoredLock = ['held', timeLeft: number, record: string, now: number];

export const idOf = ([, , record]: StoredLock): string => record.slice(0, 32);

/** A server that is not needed for a majority gets a new lock after one to two times this many ms. */
const SPARE_DELAY = 10;

const asFault = (text: string): Error => redacted(new Error(text));

/**
 * Gets one server's votes, and tracks the copies that it has, so that none is left behind.
 * Votes go straight to a tally, since a promise for each would cost more than the request.
 */
export class Voter {
  /** Deferred votes: those since the timer last fired, and those from the time before. */
  private recent: Copy[] = [];
  private due: Copy[] = [];
  private timer: NodeJS.Timeout | undefined;
  /** Releases that did not get through, to send once the server is back. */
  private readonly pendingReleases = new Map<Copy, { lingerUntil: number }>();

  constructor(
    readonly index: number,
    readonly server: ServerConnection,
  ) {}

  acquire(tally: Tally): void {
    const { attempt, round } = tally;
    const copy = (attempt.copies[this.index] = newCopy(attempt));
    if (!round || !this.server.isSpare) return this.take(tally, copy);
    copy.deferred = () => this.take(tally, copy);
    this.recent.push(copy);
    this.timer ??= setTimeout(this.castDue, SPARE_DELAY);
    round.ifNeeded(() => cast(copy));
  }

  extend(tally: Tally): void {
    cast(tally.attempt.copies[this.index]);
    const copy = tally.attempt.copies[this.index];
    if (!copy) return tally.record(this.index, 0);
    this.server.request<Vote>('extend', copy, tally.millis).then(
      (vote) => this.count(tally, copy, vote),
      (fault) => tally.recordFault(this.index, fault),
    );
  }

  release(tally: Tally): void {
    const { attempt, millis: linger, round } = tally;
    const copy = attempt.copies[this.index];
    if (linger > 0) cast(copy);
    if (copy && !copy.deferred) return this.sendRelease(copy, linger, tally);
    if (copy) this.forget(copy);
    // A spare server abstains if it can, since its "no" would force a recount.
    if (this.server.isSpare) round!.ifNeeded(() => tally.record(this.index, 0));
    else tally.record(this.index, 0);
  }

  /** Takes back this server's part of a lock that did not win, and waits for nothing. */
  withdraw(attempt: LockAttempt): void {
    const copy = attempt.copies[this.index];
    if (copy) this.sendRelease(copy, 0);
  }

  async look(operation: 'inspect' | 'evict', key: string): Promise<StoredLock | 0> {
    const reply = await this.server.request<StoredLock | 0>(
      operation,
      newCopy(new LockAttempt(key)),
    );
    if (typeof reply === 'string') throw asFault(reply);
    return reply;
  }

  retryReleases(): void {
    const pendingReleases = [...this.pendingReleases];
    this.pendingReleases.clear();
    for (const [copy, { lingerUntil }] of pendingReleases) {
      this.sendRelease(copy, Math.max(0, Math.ceil(lingerUntil - systemClock.now())));
    }
  }

  close(): void {
    clearTimeout(this.timer);
    this.server.close();
  }

  private take(tally: Tally, copy: Copy): void {
    const reject = (fault: unknown): void => {
      if (!copy.sent) this.forget(copy);
      tally.recordFault(this.index, fault);
    };
    if (this.server.failsFast) return reject(this.server.fault);
    this.server
      .request<Vote>('acquire', copy, tally.millis, tally.mode)
      .then((vote) => this.count(tally, copy, vote), reject);
  }

  private count(tally: Tally, copy: Copy, vote: Vote | string): void {
    if (typeof vote === 'string') return tally.recordFault(this.index, asFault(vote));
    if (vote === 1) copy.generation = this.server.generation;
    else this.forget(copy);
    tally.record(this.index, vote);
  }

  private sendRelease(copy: Copy, linger: number, tally?: Tally): void {
    const retryLater = (fault: unknown): void => {
      if (copy.sent) this.pendingReleases.set(copy, { lingerUntil: systemClock.now() + linger });
      tally?.recordFault(this.index, fault);
    };
    this.server.request<Vote>('release', copy, linger).then((vote) => {
      this.forget(copy);
      if (typeof vote === 'string') retryLater(asFault(vote));
      else tally?.record(this.index, vote);
    }, retryLater);
  }

  private forget(copy: Copy): void {
    const { copies } = copy.attempt;
    copy.deferred = undefined;
    if (copies[this.index] === copy) copies[this.index] = undefined;
  }

  private readonly castDue = (): void => {
    this.due.forEach(cast);
    [this.due, this.recent] = [this.recent, []];
    this.timer = this.due.length > 0 ? setTimeout(this.castDue, SPARE_DELAY) : undefined;
  };
}

function cast(copy: Copy | undefined): void {
  const vote = copy?.deferred;
  if (!vote) return;
  copy.deferred = undefined;
  vote();
}
