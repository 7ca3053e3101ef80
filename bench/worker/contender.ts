import type { Endpoint, ExperimentJobs, Kind, Tuning } from '../protocol.js';

export type Work = () => Promise<void>;

/** Runs `work` under the lock on `order:<id>`. */
export type Locked = (id: string, work: Work) => Promise<unknown>;

/** A file in contenders/. */
export interface ContenderModule {
  open(endpoint: Endpoint, kind: Kind, tuning: Tuning): Locked | Promise<Locked>;
  /** Called when the kind of lock changes, before the next `open`. */
  close?(): Promise<void>;
  experiments?(endpoint: Endpoint): Promise<ExperimentJobs>;
}

/** Our default lease, which every peer is given too. */
export const TTL = 30_000;

export const keyOf = (id: string): string => `order:${id}`;

export const threeKeysOf = (id: string): string[] => [`order:${id}`, `stock:${id}`, `user:${id}`];
