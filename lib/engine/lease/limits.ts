import type { LockSettings } from '../options.js';

/** The moments that `maxHold`, `holdAtLeast` and `renew: false` set. */
export interface Limits {
  readonly maxHoldUntil: number;
  readonly keepUntil: number;
  /** A fixed lease is renewed only if the store gave less than this. */
  readonly fixedUntil: number;
}

export const NO_LIMITS: Limits = { maxHoldUntil: Infinity, keepUntil: 0, fixedUntil: Infinity };

export function hasLimits({ renew, maxHold, holdAtLeast }: LockSettings): boolean {
  return !renew || maxHold !== Infinity || holdAtLeast > 0;
}

/** @param fixedUntil When the lease ends if it is a fixed one. */
export function limitsFrom(now: number, settings: LockSettings, fixedUntil: number): Limits {
  if (!hasLimits(settings)) return NO_LIMITS;
  const { renew, maxHold, holdAtLeast } = settings;
  return {
    maxHoldUntil: now + maxHold,
    keepUntil: holdAtLeast > 0 ? now + holdAtLeast : 0,
    fixedUntil: renew ? Infinity : fixedUntil,
  };
}

/** The limits after `extend(ttl)`, which moves the end of a fixed lease. */
export function extendLimits(limits: Limits, now: number, ttl: number): Limits {
  if (limits.fixedUntil === Infinity) return limits;
  return { ...limits, fixedUntil: Math.max(now + ttl, limits.keepUntil) };
}

/** What to ask of the store in a renewal. */
export function ttlWithin({ fixedUntil, keepUntil }: Limits, now: number, ttl: number): number {
  const wanted = fixedUntil === Infinity ? ttl : fixedUntil - now;
  return Math.max(1, Math.ceil(Math.max(wanted, keepUntil - now)));
}
