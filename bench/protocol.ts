// What the runner and the contenders' processes say to each other. Times are in ms.

export const KINDS = [
  'mutex',
  'read',
  'semaphore',
  'three-key',
  'sharded',
  'unfair',
  'hold-at-least',
  'election',
] as const;

/** Further options of ours, which the matrix of kinds and stores leaves out. */
export type Feature =
  | 'lazy'
  | 'kept'
  | 'kept-read'
  | 'scope'
  | 'ticket'
  | 'weight'
  | 'thread'
  | 'note'
  | 'namespace'
  | 'mixed-modes'
  | 'two-levels';

export type Kind = (typeof KINDS)[number] | Feature;

export const PERMITS = 4;
export const SHARDS = 8;

/** Callers that each take a lock, work, release it and start again. */
export interface Load {
  /** In each process. */
  callers: number;
  processes?: number;
  kind?: Kind;
  /**
   * `fresh`: a new key for each cycle. `own`: each caller keeps to its own key. `one`: all share
   * one key. `zipf`: all draw from 10,000 keys, the first few of them hot.
   */
  keys: 'fresh' | 'own' | 'one' | 'zipf';
  keyBytes?: number;
  hold?: number;
  /** Between a caller's cycles. */
  pause?: number;
  /** Draws each pause at random around its mean, so that callers do not move in step. */
  spread?: boolean;
  /** Runs inside a hold of the same key, so that every call is a re-entry. */
  nested?: boolean;
  /** One more process writes the key that the others read, with this pause between its writes. */
  writeEvery?: number;
  /** Each round is the first work of a new process. */
  cold?: boolean;
}

export const processesOf = (load: Load): number =>
  (load.processes ?? 1) + (load.writeEvery ? 1 : 0);

export const isContended = (load: Load): boolean =>
  (load.keys === 'one' || load.keys === 'zipf') && load.callers * (load.processes ?? 1) > 1;

/** The settings of a peer that decide its speed. */
export interface Tuning {
  autoPipelining?: boolean;
  retryDelay?: number;
  poolSize?: number;
  wakeBy?: 'pubsub' | 'streams';
}

export interface Endpoint {
  /** As our `storeFromUrl` reads it. */
  url: string;
  /** Where peers connect, when the store is made of Redis servers. */
  redis?: { topology: 'single' | 'cluster' | 'quorum'; ports: number[] };
}

export interface Round {
  load: Load;
  tuning: Tuning;
  duration: number;
  /** Starts every key, so that no round meets what an earlier one left. */
  namespace: string;
  processIndex: number;
}

export interface Hold {
  key: number;
  /** On the machine's monotonic clock, which all processes share. */
  from: number;
  to: number;
}

/** One process's part of a round. */
export interface Sample {
  throughput: number;
  cycles: number;
  /** From the call to the start of its work. A call that never started counts with its age. */
  waits: number[];
  /** Recorded on contended keys only. */
  holds: Hold[];
  /** Calls that timed out or threw. */
  failed: number;
  firstError?: string;
  /** Calls that were still waiting when the round was given up. */
  unfinished: number;
  cpuTime: number;
}

export interface Footprint {
  heapBytes: number;
  metricSeries: number;
}

/** What every contender's process does. */
export interface ContenderJobs {
  /** Connects and takes one lock. Resolves `false` when the store refuses this kind of lock. */
  prepare(round: Round): Promise<boolean>;
  run(round: Round): Promise<Sample>;
  /** Runs a round under V8's profiler, and resolves the profile as JSON. */
  profile(round: Round): Promise<string>;
}

/** What our process does besides, for the measurements that are no steady load. */
export interface ExperimentJobs {
  /** Takes the key and keeps it. Resolves the time of the grant. */
  take(options: { key: string; ttl: number }): Promise<number>;
  /** Releases what `take` took, and resolves when that began. */
  letGo(): Promise<number>;
  holdMany(options: {
    count: number;
    ttl: number;
    duration: number;
  }): Promise<{ lost: number; heapPerLock: number; loopDelay: number }>;
  /** Resolves once the waiters are queued and the impatient half, if any, has timed out. */
  enqueue(options: { key: string; count: number; halfTimeOut: boolean }): Promise<void>;
  /** Resolves once all of `enqueue`'s waiters have been served. */
  served(): Promise<{ grants: number; lastGrant: number }>;
  churn(options: { count: number }): Promise<Footprint>;
}

export type Jobs = ContenderJobs & ExperimentJobs;

export type Reply = { result: unknown } | { error: string };
