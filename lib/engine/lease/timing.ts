// A lease counts from `since`, a time that precedes the store's grant or renewal. So it always ends
// in this process before it ends in the store.

/** The end of the part that we rely on; the rest allows for clocks that run at different rates. */
export function validUntil(since: number, ttl: number): number {
  return since + ttl * 0.99 - 2;
}

/** When the renewal is due. Work starts only before then, so it always has two thirds of the ttl. */
export function freshUntil(since: number, ttl: number): number {
  return since + ttl / 3;
}

/** How long to wait before a failed renewal is sent again. */
export function retryPause(ttl: number): number {
  return Math.min(ttl / 10, 200);
}

/** How long `renew: 'thread'` keeps a lease through one stall. */
export const LONGEST_STALL = 600_000;
