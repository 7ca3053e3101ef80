import { isDate } from 'node:util/types';
import { crc32 } from 'node:zlib';
import { LockUsageError } from './errors.js';
import { checkOptionNames, oneOf } from './validation.js';

const MAX_KEY_BYTES = 1024;
const MAX_KEYS = 1000;

/** A key that one call reads or writes, whatever the mode of its other keys. */
export interface KeyWithMode {
  readonly key: string;
  readonly mode?: Mode;
}

export type LockKey = string | readonly (string | KeyWithMode)[];

type Mode = 'read' | 'write';

/** The distinct keys of a call, in the one order that keeps multi-key calls from deadlocking. */
export function orderKeys(key: LockKey, prefix = '', suffix = ''): string[] {
  if (!isList(key)) return [checkKey(key, prefix, suffix)];
  if (key.length === 0 || key.length > MAX_KEYS) {
    throw new LockUsageError(`A call takes 1 to ${MAX_KEYS} keys, but got ${key.length}`);
  }
  const sorted = [...key]
    .map((one) => checkKey(hasMode(one) ? one.key : one, prefix, suffix))
    .sort();
  return sorted.filter((one, index) => one !== sorted[index - 1]);
}

/** The keys whose mode is not `usual`, if there are any. A key that is listed both ways is written. */
export function modesOf(
  key: LockKey,
  usual: Mode,
  prefix: string,
  suffix: string,
): Map<string, Mode> | undefined {
  if (!isList(key) || !key.some(hasMode)) return undefined;
  const modes = new Map<string, Mode>();
  for (const one of key) {
    const entry = hasMode(one) ? one : { key: one };
    checkOptionNames('a key', entry, ['key', 'mode']);
    const mode = oneOf<Mode>('mode', entry.mode ?? usual, ['write', 'read']);
    const full = prefix + entry.key + suffix;
    if (modes.get(full) !== 'write') modes.set(full, mode);
  }
  const unusual = new Map([...modes].filter(([, mode]) => mode !== usual));
  return unusual.size > 0 ? unusual : undefined;
}

function isList(key: LockKey): key is Exclude<LockKey, string> {
  return Array.isArray(key);
}

function hasMode(entry: string | KeyWithMode): entry is KeyWithMode {
  return typeof entry === 'object' && entry !== null && 'key' in entry;
}

export function checkKey(given: string, prefix = '', suffix = ''): string {
  if (typeof given !== 'string' || given === '') {
    throw new LockUsageError(`A lock key must be a non-empty string, but is ${describe(given)}`);
  }
  const key = prefix + given + suffix;
  // A UTF-16 unit takes at most three bytes, so short keys need no counting.
  if (key.length * 3 > MAX_KEY_BYTES && Buffer.byteLength(key) > MAX_KEY_BYTES) {
    throw new LockUsageError(`A lock key must not be longer than ${MAX_KEY_BYTES} bytes`, key);
  }
  // Lone surrogates all encode to the same bytes, which would merge different keys.
  if (!key.isWellFormed()) throw new LockUsageError('A lock key must be well-formed Unicode', key);
  return key;
}

/** The shard, from 0 to `shards - 1`, that `shardBy` locks. The same in every process and release. */
export function shardOf(shardBy: unknown, shards: number): number {
  return crc32(keyText(shardBy, 'Option "shardBy"')) % shards;
}

/** How a value reads inside a key. Values that would merge unrelated locks are refused. */
export function keyText(value: unknown, subject: string): string {
  const text = typeof value === 'string' ? value : identifyingText(value);
  if (text) return text;
  throw new LockUsageError(`${subject} is ${describe(value)}, which cannot identify a lock`);
}

function identifyingText(value: unknown): string | undefined {
  if (typeof value === 'number') return Number.isNaN(value) ? undefined : String(value);
  if (typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return undefined;
  if (isDate(value)) return Number.isNaN(value.getTime()) ? undefined : value.toISOString();
  // Bytes that are not UTF-8 would all read alike.
  if (Buffer.isBuffer(value)) return value.toString('hex');

  const { toString } = value as { toString?: unknown };
  const text: unknown = typeof toString === 'function' && toString.call(value);
  return typeof text === 'string' && !text.startsWith('[object ') ? text : undefined;
}

function describe(value: unknown): string {
  if (value === '') return 'an empty string';
  if (value === undefined || value === null || Number.isNaN(value)) return String(value);
  if (Array.isArray(value)) return 'an array';
  if (isDate(value)) return Number.isNaN(value.getTime()) ? 'an invalid Date' : 'a Date';
  return typeof value === 'object' ? 'an object without its own toString' : `a ${typeof value}`;
}
