import type { Redis } from 'ioredis';
import { ifAvailable } from '../errors.js';

/** The fields of INFO. Hosted services leave some out. */
export type Info = Partial<Record<string, string>>;

/** Resolves `undefined` where INFO is denied or renamed. */
export async function readInfo(client: Redis, ...section: [] | [string]) {
  const text = await ifAvailable(client.info(...section));
  if (text === undefined) return undefined;
  const fields = [...text.matchAll(/^(\w+):(.*)$/gm)];
  return Object.fromEntries(fields.map(([, name, value]) => [name, value])) as Info;
}

export interface ReplicaInfo {
  readonly address: string;
  /** It has been sent the whole data set, which it may still be loading. */
  readonly isOnline: boolean;
  /** How much of the stream of writes it has acknowledged. 0 until it has loaded the data. */
  readonly offset: number;
  /** Milliseconds since the primary last heard from it, rounded to seconds. */
  readonly silentFor: number;
}

/** Returns `undefined` where the server hides its replicas. */
export function listReplicas(info: Info): ReplicaInfo[] | undefined {
  const lines = Object.keys(info).filter((name) => /^slave\d+$/.test(name));
  if (!(lines.length >= Number(info.connected_slaves))) return undefined;
  const replicas = lines.map((name) => new URLSearchParams(info[name]!.replaceAll(',', '&')));
  // A backup with `redis-cli --rdb` is listed too, with no port.
  return replicas
    .filter((fields) => fields.get('port') !== '0')
    .map((fields) => ({
      address: `${fields.get('ip')}:${fields.get('port')}`,
      isOnline: fields.get('state') === 'online',
      offset: Number(fields.get('offset')),
      silentFor: 1000 * Number(fields.get('lag')),
    }));
}
