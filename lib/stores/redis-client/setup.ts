import type { StoreContext } from '../../contract/store.js';

/** What a store tells the client layer. Times are in ms. */
export interface ClientSetup extends StoreContext {
  /** Starts every key and channel, with the client's `keyPrefix`. */
  readonly prefix: string;
  /** One key for each shard. On Cluster, its slot decides which primary serves the shard. */
  readonly shardKeys: readonly string[];
  /** The channel on which this session gets its notifications. */
  readonly channel: string;
  /**
   * Every command that the store's scripts run, with arguments that write nothing. `?` stands for
   * a key under the prefix that does not exist.
   */
  readonly scriptCommands: readonly string[];
  readonly restartGrace: number;
  readonly replicas: number | undefined;
  readonly replicaLossDelay: number;
}
