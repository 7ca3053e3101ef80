import { LockUsageError } from '../../core/errors.js';

/**
 * On Cluster, keys are spread over these hash tags, one in each third of the slots. A script sees
 * one slot, so more tags would leave a batch too few requests to pay for it. The list and the hash
 * are stored format: processes that disagreed on them would not exclude each other.
 */
const TAGS = ['dj', 'ly', 'dt'];

/** The store's own fields start with `~`, so a key that does is stored with one more. */
export const fieldOf = (key: string): string => (key[0] === '~' ? `~${key}` : key);

/** The key whose lock has this field, unless it is one of the store's own. */
export function keyOf(field: string): string | undefined {
  const key = field.replace(/^~/, '');
  return key && fieldOf(key) === field ? key : undefined;
}

/** The names of things in Redis. */
export class Layout {
  /** What each shard's names start with: one for each hash tag, or a single one outside Cluster. */
  readonly bases: readonly string[];
  /** The hash that holds each shard's locks. */
  readonly hashes: readonly string[];
  /** Followed by a session, the channel on which that session hears of its claims. */
  readonly channels: string;

  constructor(
    readonly prefix: string,
    readonly clustered: boolean,
  ) {
    if (clustered && /^[^{]*\{\}/.test(prefix)) {
      throw new LockUsageError('On Redis Cluster, "{}" in the prefix would turn hash tags off');
    }
    this.bases = clustered ? TAGS.map((tag) => `${prefix}{${tag}}`) : [prefix];
    this.hashes = this.bases.map((base) => `${base}~locks`);
    this.channels = `${prefix}~session:`;
  }

  /** The index of a key's shard: from a mixed FNV-1a over its UTF-16 units. */
  shardOf(key: string): number {
    if (!this.clustered) return 0;
    let hash = 0x811c9dc5;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x01000193);
    return (Math.imul(hash ^ (hash >>> 16), 0x85ebca6b) >>> 16) % TAGS.length;
  }
}
