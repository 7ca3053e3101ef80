import type { Finding } from '../../../contract/store.js';

// Times in this file are whole microseconds since 1970, on the back end's clock.

export interface CasRecord {
  /** The `version` of the write that stored it. */
  readonly version: string;
  readonly value: string;
  /** Whether the writer of `version` has reserved the next write. See `CasBackend.reserve`. */
  readonly reserved?: boolean;
}

export interface CasSnapshot {
  /** Read during this request, from one clock that all processes share. */
  readonly now: number;
  /** One for each key asked for, or `undefined` where there is none. */
  readonly records: readonly (CasRecord | undefined)[];
  /** At least the `expiresAt` of every deleted record. It keeps tokens growing if the clock is set back. */
  readonly floor?: number;
  /**
   * Changes when the data may have gone back in time, as on a promoted replica. A back end that
   * gives it must refuse a write whose `assumes.server` is another.
   */
  readonly server?: string;
  /**
   * A time before the server last started, for a back end whose `server` stays the same then. One
   * that gives it must refuse a write whose `assumes.runningSince` does not hold.
   */
  readonly startedAt?: number;
}

export interface CasWrite {
  readonly key: string;
  /** The version to replace, or `undefined` if there must be no record. */
  readonly expected: string | undefined;
  /** Up to 32 ASCII characters, never used before. */
  readonly version: string;
  /** ASCII. */
  readonly value: string;
  /** From then on the record does not matter. Keep it for longer than a request can be delayed. */
  readonly expiresAt: number;
  /** The waiters of other connections that should hear of this write. See `CasBackend.subscribe`. */
  readonly notify: readonly { readonly session: string; readonly id: number }[];
  readonly assumes: CasAssumptions;
}

/** What a write rests on besides its record. See `CasBackend.checksAssumptions`. */
export interface CasAssumptions {
  /** The time that `value` was worked out for. */
  readonly now: number;
  /** If set, `now` is an estimate, and the clock is no further from it than this. */
  readonly tolerance?: number;
  /** `CasSnapshot.floor` is no higher than this. */
  readonly floor: number;
  /** If set, `CasSnapshot.server` is still this. */
  readonly server?: string;
  /** If set, the record `epoch` still has this version. */
  readonly epoch?: string;
  /** If set, `CasSnapshot.startedAt` is not between this and `now`. */
  readonly runningSince?: number;
}

export interface CasSubscriber {
  /** A write named this claim in `notify`. */
  notified(claimId: number): void;
  /** Whether notifications arrive. While they do not, waiters poll. */
  listening(isListening: boolean): void;
}

/** Lets a process prove that it is alive without a write to each key that it waits for. */
export interface CasHeartbeats {
  /** Records that this connection's session is alive for `duration` from now. */
  beat(duration: number): Promise<void>;
  /** Until when each session is alive. */
  read(): Promise<ReadonlyMap<string, number>>;
}

/** One connection to a place that keeps versioned records. A request must settle in the end. */
export interface CasBackend {
  /** Sees every write that has been answered. Reads the keys at one moment, or else in order. */
  read(keys: readonly string[]): Promise<CasSnapshot>;
  /**
   * Stores the record atomically if it still has the expected version. Resolves whether it did,
   * or `undefined` if it cannot tell, as when it had to send the write twice.
   */
  compareAndSet(write: CasWrite): Promise<boolean | undefined>;
  /** The keys that start with `prefix`, each once, in pages. It may leave out expired records. */
  scan(prefix: string): AsyncIterable<readonly string[]>;
  /** Settles promptly, even when the back end is down. */
  close(): Promise<void> | void;

  /**
   * Promises that `compareAndSet` also refuses a write whose `assumes` do not hold. With a
   * `tolerance` and no `expected`, it may then replace a record that expired before both the clock
   * and `assumes.now`. In return, an uncontended lock and its release need no read.
   */
  readonly checksAssumptions?: boolean;
  readonly heartbeats?: CasHeartbeats;
  /** Starts to deliver notifications, if it has not. It is called whenever a claim waits. */
  subscribe?(subscriber: CasSubscriber): void;
  /**
   * Unless the record is reserved, gives it this version and marks it as reserved for `duration`
   * or until the next write. That keeps fast processes from starving a slow one.
   */
  reserve?(key: string, version: string, duration: number): Promise<void>;
  /** Whether a holder's pin still stands. See `CasConnection.acquire`. */
  isPinned?(pin: string): Promise<boolean>;
  /** Default: a read. */
  ping?(): Promise<void>;
  diagnose?(): Promise<Finding[]>;
}

/** Starts the record key of every lock. The kit's other records are `epoch` and `backlog:...`. */
export const LOCK_RECORDS = 'lock:';
export const EPOCH_RECORD = 'epoch';
