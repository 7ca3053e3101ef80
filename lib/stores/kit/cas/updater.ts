import type { StoreContext } from '../../../contract/store.js';
import { LOCK_RECORDS } from './backend.js';
import type { CasRecord, CasWrite } from './backend.js';
import { MICROS } from './entries.js';
import type { Entry } from './entries.js';
import { TOLERANCE } from './records.js';
import type { Records } from './records.js';
import type { Reading, Recovery } from './recovery.js';
import type { StoredState } from './stored-state.js';

/** A step in a key's state. It runs again after a lost race. */
export interface Operation<Result> {
  /** Whether it may give a new waiter its time of arrival. */
  readonly mayQueue?: boolean;
  /** @param earlier The result of an earlier run that may have been stored. */
  apply(state: StoredState, earlier: Result | undefined): Result;
  /** Runs once the result is stored, before anyone hears of the new state. */
  stored?(result: Result): void;
}

export interface UpdaterHooks {
  decode(reading: Reading): StoredState;
  /** Drops the holders and waiters that are gone. Gives a promise only if it has to ask. */
  dropDead(state: StoredState): Promise<unknown> | undefined;
  /** Admits whoever may enter, and returns the claims of other connections that should hear. */
  admit(key: string, state: StoredState): Entry[];
  /** The state as it is stored. Its leases count from `sentAt`. */
  observe(key: string, state: StoredState, sentAt: number): void;
  random(): number;
}

interface Request {
  readonly operation: Operation<unknown>;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
  earlier?: unknown;
}

interface CachedRecord {
  readonly record: CasRecord;
  readonly until: number;
  readonly epoch?: string;
  readonly hasWaiters: boolean;
}

/** The outcome of one round of operations on one reading. */
interface Attempt {
  readonly reading: Reading;
  readonly state: StoredState;
  readonly results: unknown[];
  /** Absent if there is nothing to store. */
  readonly write?: CasWrite;
}

/** Losing this many races in a row means that faster processes keep the record busy. */
const RACES_BEFORE_RESERVING = 4;
/** One attempt counts for at most this share of the timeout, since a stall of ours may be in it. */
const LONGEST_ATTEMPT = 1 / 8;
/** In ms. */
export const LONGEST_RESERVATION = 500;

/** For how many ms a record that others also use is likely to stay as it was. */
const FRESH = 20;
const MOST_CACHED = 4096;

/** Changes each key by compare-and-set, in rounds that carry all of its pending operations. */
export class Updater {
  private readonly pending = new Map<string, Request[]>();
  /** Keys with a write that failed here, but that the back end may yet apply. */
  private readonly inDoubt = new Set<string>();
  /** The last record seen of keys in use, and until when it is worth betting on. */
  private readonly cache = new Map<string, CachedRecord>();

  constructor(
    private readonly records: Records,
    private readonly recovery: Recovery,
    private readonly context: StoreContext,
    private readonly hooks: UpdaterHooks,
  ) {}

  submit<Result>(key: string, operation: Operation<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const request = { operation, resolve, reject } as Request;
      const queue = this.pending.get(key);
      if (queue) queue.push(request);
      else void this.serve(key, [request]);
    });
  }

  private async serve(key: string, queue: Request[]): Promise<void> {
    this.pending.set(key, queue);
    while (queue.length > 0) {
      const round = queue.splice(0);
      try {
        const attempt = await this.commit(key, round, queue);
        this.remember(key, attempt);
        round.forEach(({ operation, resolve }, index) => {
          operation.stored?.(attempt.results[index]);
          resolve(attempt.results[index]);
        });
        this.hooks.observe(key, attempt.state, attempt.reading.sentAt);
      } catch (error) {
        this.cache.delete(key);
        for (const { reject } of round) reject(error);
      }
    }
    this.pending.delete(key);
  }

  /** Resolves once the round is stored. Operations in `queue` join it when it has to read again. */
  private async commit(key: string, round: Request[], queue: Request[]): Promise<Attempt> {
    const { clock, timeout } = this.context;
    let timeLeft = timeout;
    let guess = this.guess(key, round);
    let reading = guess ?? (await this.recovery.read(LOCK_RECORDS + key));
    let reservation: string | undefined;

    for (let attempts = 1; ; attempts++, guess = undefined) {
      const { sentAt } = reading;
      const state = this.hooks.decode(reading);
      const probe = this.hooks.dropDead(state);
      if (probe) await probe;
      const attempt = this.apply(key, round, reading, state, guess !== undefined);
      const { write } = attempt;
      const { record } = reading;

      let outcome: boolean | undefined = false;
      if (!write) {
        // Only a write could prove a guess right.
        if (!guess) return attempt;
      } else if (record?.reserved && record.version !== reservation) {
        await clock.sleep(1 + 3 * this.hooks.random());
      } else if (this.needsRecord(reading)) {
        await this.create(key, reading);
      } else {
        outcome = await this.write(key, write, state);
        if (outcome) return attempt;
      }

      if (attempts > RACES_BEFORE_RESERVING) reservation = await this.reserve(key, reading);
      const arrived = queue.length;
      reading = await this.recovery.read(LOCK_RECORDS + key);
      const version = reading.record?.version;
      if (write && version === write.version) return attempt;
      if (write && outcome === undefined && mayHaveBeenStored(write, reading)) {
        round.forEach((request, index) => (request.earlier ||= attempt.results[index]));
      }
      timeLeft -= Math.min(reading.sentAt - sentAt, LONGEST_ATTEMPT * timeout);
      if (timeLeft <= 0) throw new Error(`A key's record was too busy for ${timeout} ms`);
      // Only these precede the reading of the clock that their leases would count from.
      for (const request of queue.splice(0, arrived)) round.push(request);
    }
  }

  private apply(
    key: string,
    round: Request[],
    reading: Reading,
    state: StoredState,
    isGuess: boolean,
  ): Attempt {
    const { now, floor, server, epoch, record } = reading;
    const runningSince = epoch === undefined ? undefined : reading.start;
    const lastToken = state.token;
    const admitted = this.hooks.admit(key, state);
    const results = round.map(({ operation, earlier }) => operation.apply(state, earlier));
    const notified = new Set([...admitted, ...this.hooks.admit(key, state)]);
    // A new version, and an expiry that is not in the past, make a write in doubt fail.
    const isInDoubt = this.inDoubt.has(key);
    if (!isInDoubt && !state.changed) return { reading, state, results };
    // In a grace period the new epoch sees to that, and a higher token would turn a reclaim away.
    if (isInDoubt && !state.inGrace) state.token = Math.max(state.token, now + TOLERANCE);

    const tolerance = isGuess ? toleranceFor(reading, state, lastToken) : undefined;
    const write: CasWrite = {
      key: LOCK_RECORDS + key,
      expected: record?.version,
      version: this.records.nextVersion(now),
      value: state.encode(),
      // A record that has just been written stays, for a writer that has to look for the outcome.
      expiresAt: Math.max(state.expiresAt, now - TOLERANCE),
      notify: Array.from(notified, ({ owner, id }) => ({ session: owner.session, id })),
      assumes: { now, tolerance, floor: Math.max(floor, now), server, epoch, runningSince },
    };
    return { reading, state, results, write };
  }

  private async write(key: string, write: CasWrite, state: StoredState) {
    try {
      return await this.records.backend.compareAndSet(write);
    } catch (error) {
      if (state.entries.some(this.isOurs)) this.inDoubt.add(key);
      throw error;
    }
  }

  /** A write that expects no record would also succeed after a loss of data, and hide a holder. */
  private needsRecord({ record, epoch }: Reading): boolean {
    return !record && epoch !== undefined && !this.records.backend.checksAssumptions;
  }

  /** Stores an empty record, whose version a loss of data takes along. */
  private async create(key: string, reading: Reading): Promise<void> {
    const state = this.hooks.decode(reading);
    const snapshot = { ...reading, records: [] };
    await this.records.replace(LOCK_RECORDS + key, snapshot, state.encode(), reading.now);
  }

  private async reserve(key: string, { now, sentAt }: Reading): Promise<string> {
    const version = this.records.nextVersion(now);
    const duration = Math.min(LONGEST_RESERVATION, 20 + 2 * (this.context.clock.now() - sentAt));
    await this.records.backend.reserve?.(LOCK_RECORDS + key, version, Math.ceil(duration * MICROS));
    return version;
  }

  /** What a read would most likely give: the record as last seen, or none. */
  private guess(key: string, round: Request[]): Reading | undefined {
    const { latest } = this.recovery;
    const sentAt = this.context.clock.now();
    const now = this.records.estimate(sentAt);
    if (!this.records.backend.checksAssumptions || !latest || now === undefined) return undefined;
    if (now - TOLERANCE < latest.graceUntil || this.inDoubt.has(key)) return undefined;
    const cached = this.cache.get(key);
    if (cached && (now >= cached.until || cached.epoch !== latest.epoch)) return undefined;
    // An estimate runs ahead of the clock, so another process's later arrival could come first.
    if (cached?.hasWaiters && round.every(({ operation }) => operation.mayQueue)) return undefined;
    return { ...latest, record: cached?.record, now, sentAt };
  }

  private remember(key: string, { reading, state, write }: Attempt): void {
    if (write) this.inDoubt.delete(key);
    this.cache.delete(key);
    const record = write ? { version: write.version, value: write.value } : reading.record;
    if (!record || state.isIdle || !this.records.backend.checksAssumptions) return;
    // An estimate must never decide that a lease has run out.
    let until = state.nextExpiry - TOLERANCE;
    if (!state.entries.every(this.isOurs)) {
      until = Math.min(until, state.now + FRESH * MICROS);
    }
    if (this.cache.size >= MOST_CACHED) this.cache.clear();
    this.cache.set(key, {
      record,
      until,
      epoch: reading.epoch,
      hasWaiters: state.waiters.size > 0,
    });
  }

  private readonly isOurs = ({ owner }: Entry): boolean => owner.session === this.context.session;
}

/** Whether the record has been replaced since, or cleaned up, which raises the floor to its expiry. */
function mayHaveBeenStored({ expected, expiresAt }: CasWrite, { record, floor }: Reading): boolean {
  return record ? record.version !== expected : floor >= expiresAt;
}

/**
 * A renewal that is refused for being late costs two more requests, just when they are slow. So a
 * write that grants nothing may take half of the time that the key's leases have left.
 */
function toleranceFor({ now, graceUntil }: Reading, state: StoredState, lastToken: number): number {
  if (state.token !== lastToken || state.nextExpiry === Infinity) return TOLERANCE;
  return Math.max(TOLERANCE, Math.min(Math.floor((state.nextExpiry - now) / 2), now - graceUntil));
}
