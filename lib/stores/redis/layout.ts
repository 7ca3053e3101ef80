import { LockUsageError } from '../../core/errors.js';
import { escapeGlob } from '../redis-client/scan.js';

/**
 * On Cluster, keys are spread over these hash tags, one in each third of the slots. A script sees
 * one slot, so more tags would leave a batch too few requests to pay for it. The list and the hash
 * are stored format: processes that disagreed on them would not exclude each other.
 */
const TAGS = ['dj', 'ly', 'dt'];
const TAG_LENGTH = '{dj}'.length;

/** The store's own names start with `~`, so a key that does is stored with one more. */
export const escapeKey = (key: string): string => (key[0] === '~' ? `~${key}` : key);

/** The names of things in Redis. */
export class Layout {
  /** What names start with: one base for each hash tag, or a single one outside Cluster. */
  readonly bases: readonly string[];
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
    this.channels = `${prefix}~inbox:`;
  }

  /** The index of a key's base: from a mixed FNV-1a over its UTF-16 units. */
  indexOf(key: string): number {
    if (!this.clustered) return 0;
    let hash = 0x811c9dc5;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x01000193);
    return (Math.imul(hash ^ (hash >>> 16), 0x85ebca6b) >>> 16) % TAGS.length;
  }

  nameOf(key: string): string {
    return this.bases[this.indexOf(key)] + escapeKey(key);
  }

  /** The key whose lock has this name, unless it is not a lock's name. */
  keyOf(name: string): string | undefined {
    const stored = name.slice(this.prefix.length + (this.clustered ? TAG_LENGTH : 0));
    const key = stored.replace(/^~/, '');
    return key && this.nameOf(key) === name ? key : undefined;
  }

  /** A SCAN pattern for the keys that start with `start`. */
  pattern(start: string): string {
    const tag = this.clustered ? '{??}' : '';
    return `${escapeGlob(this.prefix)}${tag}${escapeGlob(escapeKey(start))}*`;
  }
}
