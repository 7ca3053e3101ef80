import type { LockService } from '../lock.service.js';
import type { Finding, HeldLock, LockHolder } from '../contract/store.js';
import { formatClaims, formatKey, formatLocks } from './format.js';
import type { Outcome } from './outcome.js';
import { confirm, print } from './terminal.js';

const NOT_HELD = 'Nobody holds this key.';

export async function list(locks: LockService, prefix?: string): Promise<Outcome> {
  const held: HeldLock[] = [];
  for await (const lock of locks.list(prefix)) held.push(lock);
  held.sort((a, b) => (a.key < b.key ? -1 : 1));
  const lines = held.length > 0 ? formatLocks(held) : ['No locks are held.'];
  return { success: true, json: held, lines };
}

export async function show(locks: LockService, key: string): Promise<Outcome> {
  const lock = { key, ...(await locks.inspect(key)) };
  const success = lock.holders.length > 0;
  const lines = success ? [] : [NOT_HELD];
  if (success || lock.waiters.length > 0) lines.push(...formatClaims(lock));
  return { success, json: lock, lines };
}

export async function release(
  locks: LockService,
  key: string,
  confirmed = false,
): Promise<Outcome> {
  const refusal = confirmed ? undefined : await askToRelease(locks, key);
  const released = !refusal && (await locks.forceRelease(key));
  const message = refusal ?? (released ? `Released ${formatKey(key)}.` : NOT_HELD);
  return { success: released, json: { key, released, message }, lines: [message] };
}

/** Resolves the reason not to release, if there is one. */
async function askToRelease(locks: LockService, key: string): Promise<string | undefined> {
  const shown = await locks.inspect(key);
  if (shown.holders.length === 0) return NOT_HELD;
  print(process.stderr, formatClaims({ key, ...shown }));
  if (!(await confirm(`Work that holds ${formatKey(key)} may still be running. Release it?`))) {
    return 'Not released. Answer "y", or pass --yes.';
  }
  // People take their time, and the answer was about the holders that they saw.
  const seen = new Set(shown.holders.map(identity));
  const { holders } = await locks.inspect(key);
  if (holders.every((holder) => seen.has(identity(holder)))) return undefined;
  return 'Not released: the key has a new holder.';
}

const identity = ({ host, pid, token }: LockHolder) => `${host} ${pid} ${token}`;

export async function doctor(locks: LockService, applyFixes = false): Promise<Outcome> {
  const findings = [];
  const lines = [];
  for (const { severity, message, remedy, fix } of await examine(locks)) {
    const fixable = fix !== undefined;
    const fixed = fixable && applyFixes;
    if (fixed) await fix();
    findings.push({ severity, message, remedy, fixable, fixed });
    lines.push(`${(fixed ? 'fixed' : severity).padEnd(8)} ${message}`);
    if (remedy && !fixed) lines.push(`         Remedy: ${remedy}`);
  }
  const success = findings.every(({ severity, fixed }) => fixed || severity !== 'error');
  return { success, json: findings, lines };
}

/** A store that refuses us, as for missing rights, may still be able to say why. */
async function examine(locks: LockService): Promise<Finding[]> {
  const [ping, diagnosis] = await Promise.allSettled([locks.ping(), locks.diagnose()]);
  if (ping.status === 'fulfilled') {
    if (diagnosis.status === 'rejected') throw diagnosis.reason;
    return [{ severity: 'ok', message: 'The store answers' }, ...diagnosis.value];
  }
  const findings = diagnosis.status === 'fulfilled' ? diagnosis.value : [];
  if (!findings.some(({ severity }) => severity === 'error')) throw ping.reason;
  return [{ severity: 'error', message: (ping.reason as Error).message }, ...findings];
}
