import type { Access } from './store.js';

/**
 * Whether `next` may join a key's `count` holders, of which `holder` is any one.
 * Readers share with readers, and writers share up to their permits.
 */
export function mayJoin(holder: Access | undefined, count: number, next: Access): boolean {
  if (!holder) return true;
  if (holder.mode !== next.mode || holder.permits !== next.permits) return false;
  return next.mode === 'read' || count < next.permits;
}

/** The waiters that may enter now. No one overtakes, so a waiting writer holds back later readers. */
export function admit<T extends Access>(holders: readonly Access[], queue: Iterable<T>): T[] {
  const admitted: T[] = [];
  for (const next of queue) {
    if (!mayJoin(holders[0] ?? admitted[0], holders.length + admitted.length, next)) break;
    admitted.push(next);
  }
  return admitted;
}
