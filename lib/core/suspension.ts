import os from 'node:os';

/** Smaller differences are noise: some systems count their uptime in whole seconds. */
const SMALLEST_GAP = 2000;

const bootClockLead = (): number => (os.uptime() - process.uptime()) * 1000;

let suspended = 0;
let checkedAt = 0;
let lastWallClockLead = Date.now() - performance.now();
let lastBootClockLead = bootClockLead();

/**
 * How long the machine has been suspended since this module loaded. `performance.now()` stands still
 * then, while leases run out in the store. The system's uptime does count that time, but is slow to
 * read, so it is read only when the wall clock has jumped, and it decides whether the jump was real.
 */
export function suspendedTime(performanceNow: number): number {
  // Going to sleep and waking take longer than this, and the wall clock costs time to read too.
  if (Math.abs(performanceNow - checkedAt) < 1) return suspended;
  checkedAt = performanceNow;
  const wallClockLead = Date.now() - performanceNow;
  if (Math.abs(wallClockLead - lastWallClockLead) < SMALLEST_GAP / 4) return suspended;
  lastWallClockLead = wallClockLead;
  const gap = bootClockLead() - lastBootClockLead;
  if (gap >= SMALLEST_GAP) {
    lastBootClockLead += gap;
    suspended += gap;
  }
  return suspended;
}

/** What `suspendedTime` gave last. */
export function knownSuspendedTime(): number {
  return suspended;
}
