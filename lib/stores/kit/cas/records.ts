import type { StoreContext } from '../../../contract/store.js';
import type { Timer } from '../../../core/clock.js';
import type { CasAssumptions, CasBackend, CasSnapshot } from './backend.js';
import { MICROS } from './entries.js';

/** Later than any time. */
export const NEVER = Number.MAX_SAFE_INTEGER;

/** How far the back end's clock may be from our estimate, in µs, for a grant without a read. */
export const TOLERANCE = 100 * MICROS;

/** Our clock may be 1% slower than the back end's, as a lease allows. */
const DRIFT = 1 / 0.99;
/** In ms. With no drift an estimate runs ahead by 1% of its age, and leases are that much longer. */
const OLDEST_READ = 1000;

export interface TimedSnapshot extends CasSnapshot {
  /** A time on our own clock that precedes `now`. */
  readonly sentAt: number;
}

/** One connection's access to its back end. It names versions, and follows the back end's clock. */
export class Records {
  private readonly pauses = new Set<Timer>();
  private lastVersion = 0;
  private samples = 0;
  private lastReadAt = 0;
  private best = { now: 0, sentAt: 0 };

  constructor(
    readonly backend: CasBackend,
    private readonly context: StoreContext,
  ) {}

  async read(keys: readonly string[]): Promise<TimedSnapshot> {
    const { clock } = this.context;
    const sentAt = clock.now();
    const snapshot = await this.backend.read(keys);
    const { now } = snapshot;
    // The quickest request gives the tightest bound, until a clock jumps and proves it wrong, or
    // requests become so slow that writes would miss it.
    const lateness = now - this.boundAt(sentAt);
    const isOutdated = now > this.boundAt(clock.now()) || lateness > TOLERANCE / 2;
    if (this.samples++ === 0 || lateness < 0 || isOutdated) {
      this.best = { now, sentAt };
    }
    this.lastReadAt = sentAt;
    return { ...snapshot, sentAt };
  }

  /** A time that the back end's clock has not passed at `time` on ours, if a close one is known. */
  estimate(time: number): number | undefined {
    // The first request includes the time to connect.
    const isKnown = this.samples > 1 && time - this.lastReadAt <= OLDEST_READ;
    return isKnown ? this.boundAt(time) : undefined;
  }

  /** Replaces the record that was just read as the last of `snapshot`, with one that grants nothing. */
  async replace(key: string, snapshot: CasSnapshot, value: string, expiresAt: number) {
    const { now, server, records } = snapshot;
    const assumes: CasAssumptions = { now, floor: NEVER, server };
    const [expected, version] = [records.at(-1)?.version, this.nextVersion(now)];
    const write = { key, expected, version, value, expiresAt, notify: [], assumes };
    return this.backend.compareAndSet(write);
  }

  /** The time and the mark keep it apart from those of other connections with this session. */
  nextVersion(now: number): string {
    const { session, renewsOnly } = this.context;
    const count = (this.lastVersion = (this.lastVersion + 1) % 36 ** 8);
    return session + now.toString(36) + (renewsOnly ? '+' : '.') + count.toString(36);
  }

  /** By how much the estimate that a record was written on is still ahead of `now`. */
  leadOf(version: string | undefined, now: number): number {
    const time = /^\w+(?=[.+])/.exec(version?.slice(this.context.session.length) ?? '');
    return time ? Math.min(Math.max(parseInt(time[0], 36) - now, 0), TOLERANCE) : 0;
  }

  /** Calls back after `delay` ms, unless the connection closes first. */
  pause(delay: number, callback: () => void): void {
    const timer = this.context.clock.setTimer(() => (this.pauses.delete(timer), callback()), delay);
    this.pauses.add(timer);
  }

  close(): void {
    for (const timer of this.pauses) timer.cancel();
  }

  private boundAt(time: number): number {
    return this.best.now + Math.ceil((time - this.best.sentAt) * MICROS * DRIFT);
  }
}
