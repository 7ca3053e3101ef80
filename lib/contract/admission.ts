import type { Access } from './store.js';

/**
 * Whether `next` may join a key's holders, of which `holder` is any one. `used` is the sum of their
 * weights, so without weights their number. Readers share with readers, and writers share up to
 * their permits.
 */
export function mayJoin(holder: Access | undefined, used: number, next: Access): boolean {
  if (!holder) return true;
  if (holder.mode !== next.mode || holder.permits !== next.permits) return false;
  return next.mode === 'read' || used + weightOf(next) <= next.permits;
}

/** The waiters that may enter now. No one overtakes, so a waiting writer holds back later readers. */
export function admit<T extends Access>(holders: readonly Access[], queue: Iterable<T>): T[] {
  const admitted: T[] = [];
  let used = holders.reduce((sum, holder) => sum + weightOf(holder), 0);
  for (const next of queue) {
    if (!mayJoin(holders[0] ?? admitted[0], used, next)) break;
    admitted.push(next);
    used += weightOf(next);
  }
  return admitted;
}

export function weightOf({ weight = 1 }: Pick<Access, 'weight'>): number {
  return weight;
}
