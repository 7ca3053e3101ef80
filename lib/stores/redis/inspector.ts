import type { HeldLock, LockState } from '../../contract/store.js';
import { escapeGlob } from '../redis-client/commands/scan.js';
import { fieldOf, keyOf } from './layout.js';
import { parseRecord } from './records.js';
import type { StoredClaim } from './records.js';
import { INSPECT, LIST } from './scripts.js';
import type { Shard } from './shard/shard.js';

type ClaimsPage = [now: number, next: string, ...records: string[]];
type FieldsPage = [now: number, cursor: string, fieldsAndValues: string[]];

/** Reads a lock's live claims in pages, so that a long queue does not block Redis. */
export async function readClaims(shard: Shard, key: string): Promise<StoredClaim[]> {
  let claims: StoredClaim[] = [];
  for (let from = '-'; ;) {
    const [now, next, ...records] = await shard.run<ClaimsPage>(INSPECT, [fieldOf(key), from]);
    claims.push(...records.flatMap((record) => parseRecord(record, now) ?? []));
    if (next === '-') return claims;
    if (next === 'restart') claims = [];
    from = next === 'restart' ? '-' : next;
  }
}

export async function inspect(shard: Shard, key: string): Promise<LockState> {
  const claims = await readClaims(shard, key);
  const holders = claims.flatMap(({ holder }) => holder ?? []);
  return {
    holders: holders.sort((a, b) => a.token! - b.token!),
    waiters: claims.flatMap(({ waiter }) => waiter ?? []),
  };
}

/** The shard's held locks whose keys start with `start`. */
export async function* list(shard: Shard, start: string): AsyncIterable<HeldLock> {
  const pattern = `${escapeGlob(fieldOf(start))}*`;
  // HSCAN may give a field twice.
  const seen = new Set<string>();
  let cursor = '0';
  do {
    const [now, next, fields] = await shard.run<FieldsPage>(LIST, [cursor, pattern]);
    const locks: Promise<HeldLock>[] = [];
    for (let i = 0; i < fields.length; i += 2) {
      const key = keyOf(fields[i]!);
      if (key === undefined || seen.has(key)) continue;
      seen.add(key);
      locks.push(describe(shard, key, parseRecord(fields[i + 1]!, now)));
    }
    yield* (await Promise.all(locks)).filter(({ holders }) => holders.length > 0);
    cursor = next;
  } while (cursor !== '0');
}

/** A sole holder's record is the whole lock. */
async function describe(shard: Shard, key: string, sole?: StoredClaim): Promise<HeldLock> {
  if (!sole?.holder) return { key, ...(await inspect(shard, key)) };
  return { key, holders: sole.holder.timeLeft >= 0 ? [sole.holder] : [], waiters: [] };
}
