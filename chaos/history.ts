import { openSync, readFileSync, writeSync } from 'node:fs';
import { LockBusyError, LockError } from 'nestjs-distributed-lock';

export interface CallEvent {
  type: 'call';
  id: string;
  pid: number;
  at: number;
  kind: string;
  keys: string[];
  /** Those of `keys` that it only reads. */
  reads?: string[];
  permits?: number;
  weight?: number;
  ttl: number;
  /** The least time after which it may be refused as busy. */
  wait: number;
  /** The most time that its options let it wait, with all retries. */
  longestWait?: number;
  /** How long its options let it hold, where `maxHold` or `renew: false` sets a limit. */
  holdLimit?: number;
  /** How long its keys may stay taken after it has settled, as with `holdAtLeast`. */
  linger?: number;
  renewsInThread?: boolean;
  /** For a time nobody could reclaim its keys, as while they belong to a ticket. */
  unattended?: boolean;
  /** The ttl after `extend`. */
  extendedTtl?: number;
  /** The calls that it is nested in. */
  within?: string[];
  /** With `false`, it may not re-enter their holds. */
  reentrant?: boolean;
}

/** What a fault does to the processes that it hits, which decides what it can excuse. */
export type Effect =
  | 'crash'
  /** The process does not run. */
  | 'stall'
  /** No request can succeed. */
  | 'outage'
  /** Requests may be slow or fail. */
  | 'flaky'
  /** The store forgets locks, or brings old ones back. */
  | 'data-loss'
  /** It may do so again and again, so that no grace period ends. */
  | 'eviction'
  /** The holders of `key` are evicted. */
  | 'force-release';

export interface FaultEvent {
  type: 'fault';
  fault: string;
  /** A fault with none must go unnoticed. */
  effects: Effect[];
  at: number;
  ms: number;
  /** The process that it hits. Without one it hits all. */
  pid?: number;
  key?: string;
  /** A stall during which other threads run. */
  mainThreadOnly?: boolean;
  /** It is a further phase of a fault, or one that the run did not inflict. */
  uncounted?: boolean;
}

/** Times are ms on a monotonic clock that all processes share. */
export type HistoryEvent =
  | CallEvent
  | FaultEvent
  /** With `degraded`, the call holds a lock that excludes only within its process. */
  | { type: 'enter'; id: string; at: number; degraded?: boolean }
  /** The work has ended. */
  | { type: 'leave'; id: string; at: number }
  /** A write to the shared resource. Writes take effect in the order of the history. */
  | { type: 'write'; id: string; key: string; token: number }
  /**
   * `outcome` is `ok`, `cancelled`, `deadlock`, or an error's code. It is `ended` where
   * the caller learns nothing about the lock, as when its work throws.
   */
  | { type: 'settle'; id: string; at: number; outcome: string; detail?: string }
  /** The workload itself saw something that must not happen. */
  | { type: 'anomaly'; message: string }
  /** The key was still held or awaited after all callers had ended. */
  | { type: 'leftover'; key: string; state: unknown }
  /** A worker died unasked, or did not exit when it should have. */
  | { type: 'crash'; pid: number; reason: string };

export function outcomeOf(error: unknown): string {
  if (error instanceof LockBusyError && error.reason === 'deadlock') return 'deadlock';
  return error instanceof LockError ? error.code : 'a foreign error';
}

export type Recorder = (event: HistoryEvent) => void;

/** All processes append to one file, which orders their events and keeps them past a SIGKILL. */
export function recorder(file: string): Recorder & { descriptor: number } {
  const descriptor = openSync(file, 'a');
  const record: Recorder = (event) => void writeSync(descriptor, `${JSON.stringify(event)}\n`);
  return Object.assign(record, { descriptor });
}

export function readHistory(file: string): HistoryEvent[] {
  // A SIGKILL can cut a write short, and the next event then follows on the same line.
  const events = readFileSync(file, 'utf8').match(/\{"type":(?:(?!\{"type":).)*\}$/gm) ?? [];
  return events.map((line) => JSON.parse(line) as HistoryEvent);
}
