// Format 1. Processes of different releases share these names, so they must never change.
import { randomUUID } from 'node:crypto';
import { weightOf } from '../../../contract/admission.js';
import type { Access } from '../../../contract/store.js';

/** The Curator recipe whose node names to use. */
export type CuratorRecipe = 'InterProcessReadWriteLock' | 'InterProcessMutex';

/** What a queue node's name tells. */
export interface NodeName extends Access {
  readonly uuid: string;
  readonly sequence: number;
  /** A persistent node that keeps the place of a `holdAtLeast` claim after its session has ended. */
  readonly isHold: boolean;
}

/** The data of our queue nodes, as JSON. Times are in ms. */
export interface NodeData {
  readonly host: string;
  readonly pid: number;
  /** Counted from the node's mtime. */
  readonly ttl: number;
  /** From the node's ctime to the grant. */
  readonly waited: number;
  /** `<session>:<claim id>`. */
  readonly claim: string;
  readonly note?: string;
}

/** The data of the key nodes that we made. No others are ever deleted. */
export const DIRECTORY_MARK: Buffer = Buffer.from('nestjs-distributed-lock/1');

/** The sequence is a 32-bit counter that stops working at its end. It restarts with its parent. */
export const LAST_SEQUENCE = 2_000_000_000;

/** All but what ZooKeeper takes in a name, less the separator and the escape character. */
const NEEDS_ESCAPE = /[^ -~\u00a0-\ud7ff\uf900-\uffef]|[%/]/gu;

const NODE_NAME =
  /^(?:_c_|(hold_))([\da-f-]{36})-(read-)?(?:permits(\d+)-)?(__READ__|__WRIT__|lock-)?(\d{10})$/;

const SEQUENCE_DIGITS = 10;
const WEIGHT_DIGITS = 16;

export function encodeKey(key: string): string {
  if (key === '.' || key === '..') return key.replaceAll('.', '%2E');
  return key.replace(NEEDS_ESCAPE, encodeURIComponent);
}

export const directoryOf = (root: string, key: string): string => `${root}/${encodeKey(key)}`;

/** `undefined` for a name that no key maps to. */
export function decodeKey(name: string): string | undefined {
  try {
    const key = decodeURIComponent(name);
    return encodeKey(key) === name ? key : undefined;
  } catch {
    return undefined;
  }
}

/**
 * A process that knows no weights ignores a name in any new shape, and would let too many in. So a
 * weight above 1 ends the UUID, and its name has both `read-` and `permits`: such a process takes
 * that for a claim that it cannot share with, and waits.
 */
export function newUuid(access: Access): string {
  const [uuid, weight] = [randomUUID(), weightOf(access)];
  if (weight === 1) return uuid;
  return uuid.slice(0, -WEIGHT_DIGITS) + String(weight).padStart(WEIGHT_DIGITS, '0');
}

function describe(access: Access): string {
  if (access.mode === 'read') return 'read-';
  if (access.permits === 1) return '';
  return `${weightOf(access) > 1 ? 'read-' : ''}permits${access.permits}-`;
}

/** A queue node's name, up to the sequence that the server appends. */
export function nodePrefix(uuid: string, access: Access, recipe: CuratorRecipe): string {
  if (recipe === 'InterProcessMutex') return `_c_${uuid}-${describe(access)}lock-`;
  return access.mode === 'read' ? `_c_${uuid}-__READ__` : `_c_${uuid}-${describe(access)}__WRIT__`;
}

export const sequenceOf = (path: string): number => Number(path.slice(-SEQUENCE_DIGITS));

/** Curator sorts this name after all of its own, so a leftover hold can never block it. */
export function holdName(uuid: string, access: Access, nodePath: string): string {
  return `hold_${uuid}-${describe(access)}${nodePath.slice(-SEQUENCE_DIGITS)}`;
}

/** A child of the prefix, where nobody watches it. No key has this name. */
export const annotationName = (uuid: string): string => `%annotation-${uuid}`;

/** The length of the longest name that a claim's ephemeral node can get. */
export function nodeNameLength({ permits }: Access): number {
  const semaphore = permits > 1 ? `read-permits${permits}-`.length : 0;
  return '_c_00000000-0000-0000-0000-000000000000-read-lock-'.length + semaphore + SEQUENCE_DIGITS;
}

export function parseNodeName(name: string): NodeName | undefined {
  const [, hold, uuid, read, permits, word, sequence] = NODE_NAME.exec(name) ?? [];
  if (!uuid) return undefined;
  const isWeighted = read !== undefined && permits !== undefined;
  return {
    uuid,
    mode: (read && !isWeighted) || word === '__READ__' ? 'read' : 'write',
    permits: Number(permits ?? 1),
    weight: isWeighted ? Number(uuid.slice(-WEIGHT_DIGITS)) : 1,
    sequence: Number(sequence),
    isHold: hold !== undefined,
  };
}

export const encodeData = (data: NodeData): Buffer => Buffer.from(JSON.stringify(data));

/** Curator's nodes hold an address and nothing else. */
export function decodeData(data: Buffer | undefined): Partial<NodeData> {
  const text = data?.toString() ?? '';
  try {
    return text.startsWith('{') ? (JSON.parse(text) as NodeData) : { host: text };
  } catch {
    return { host: text };
  }
}
