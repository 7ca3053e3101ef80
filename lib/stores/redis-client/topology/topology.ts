import type { Primary } from '../primary.js';
import type { SubscriberEvents } from './subscriber.js';

/** Knows which server holds which names, and owns the connections. */
export interface Topology {
  primaryFor(shardKey: string): Primary | undefined;
  /** Why there is no primary. */
  readonly fault?: unknown;
  /** The shard's server has turned a request away, so the layout may have changed. */
  markStale(shardKey: string, refusal: unknown): void;
  close(): void;
}

export interface TopologyEvents extends SubscriberEvents {
  /** A connection came or went, or names have moved. */
  changed(): void;
}
