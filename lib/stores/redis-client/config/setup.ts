import type { StoreContext, StoreOptions } from '../../../contract/store.js';
import { duration, invalid } from '../../../core/validation.js';
import type { Duration } from '../../../core/validation.js';
import { readCommonOptions } from '../../kit/options.js';

export interface RedisCredentials {
  username?: string;
  password: string;
  /** A date, or milliseconds since 1970. Open connections authenticate again before then. */
  expiresAt?: Date | number;
}

/** The options of both Redis stores. */
export interface ClientOptions extends StoreOptions {
  /** How long a server that may have lost locks keeps them for their holders. Default 2 s. */
  restartGrace?: Duration;
  /** Called for each new connection. It replaces the user and password of the URL or client. */
  credentials?: () => RedisCredentials | Promise<RedisCredentials>;
}

export function readClientOptions(options: ClientOptions) {
  const { restartGrace = 2000, credentials } = options;
  if (credentials !== undefined && typeof credentials !== 'function') {
    // The value may be a password, so the error shows only its type.
    throw invalid('credentials', 'a function', typeof credentials);
  }
  return {
    ...readCommonOptions(options),
    restartGrace: duration('restartGrace', restartGrace),
    credentials,
  };
}

/** What a store tells the client layer about any server. Times are in ms. */
export interface ServerSetup extends StoreContext {
  /** Starts every key and channel, with the client's `keyPrefix`. */
  readonly prefix: string;
  /**
   * Every command that the store's scripts run, with arguments that write nothing. `?` stands for
   * a key under the prefix that does not exist.
   */
  readonly scriptCommands: readonly string[];
  readonly restartGrace: number;
  readonly credentials: ClientOptions['credentials'];
}

/** The same for a deployment with primaries, replicas and notifications. */
export interface ClientSetup extends ServerSetup {
  /** One key for each shard. On Cluster, its slot decides which primary serves the shard. */
  readonly shardKeys: readonly string[];
  /** The channel on which this session gets its notifications. */
  readonly channel: string;
  readonly replicas: number | undefined;
  readonly replicaLossDelay: number;
}
