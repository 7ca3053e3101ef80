import { randomBytes } from 'node:crypto';
import type { Answer, Claim, Finding, StoreConnection } from '../../contract/store.js';
import type { Clock } from '../../core/clock.js';
import { ok } from '../redis-client/diagnose.js';
import type { Setup } from './options.js';

export type Connect = (setup: Setup) => StoreConnection;

/** How long a trial waits for the end of a grace period, or of an import. */
const LONGEST_DELAY = 10_000;

const ignore = () => undefined;
const DEAF = { granted: ignore, wake: ignore, lost: ignore, reconnected: ignore, warn: ignore };

/** Does what locks do in every shard, between two sessions of its own. */
export async function tryLocks(setup: Setup, connect: Connect): Promise<Finding> {
  const open = (session = randomBytes(6).toString('hex')) =>
    connect({ ...setup, session, listener: DEAF, channel: setup.layout.channels + session });
  const [first, second] = [open(), open()];
  try {
    await Promise.all(trialClaims(setup).map((claim) => passOn(claim, first, second, setup.clock)));
    return ok('A trial lock was taken, renewed, waited for, inspected, handed over and released');
  } catch (error) {
    const { message } = error as Error;
    const finding: Finding = { severity: 'error', message: `A trial lock failed: ${message}` };
    const remedy =
      'Other data has the name of the store\'s "~locks" or "~fence": change the prefix';
    return message.includes('WRONGTYPE') ? { ...finding, remedy } : finding;
  } finally {
    await Promise.all([first.close(), second.close()]);
  }
}

/** One claim for each shard, on keys that no one else uses. */
function trialClaims({ layout, timeout }: Setup): Claim[] {
  const plain = { mode: 'write', permits: 1, holdAtLeast: 0, tokenSpan: 1, queue: true } as const;
  const claims = new Map<number, Claim>();
  while (claims.size < layout.hashes.length) {
    const key = `doctor:${randomBytes(8).toString('hex')}`;
    const shard = layout.shardOf(key);
    claims.set(shard, {
      ...plain,
      id: shard + 1,
      key,
      ttl: Math.ceil(LONGEST_DELAY + 5 * timeout),
    });
  }
  return [...claims.values()];
}

async function passOn(
  claim: Claim,
  holder: StoreConnection,
  waiter: StoreConnection,
  clock: Clock,
) {
  const acquire = async <Status extends Answer['status']>(by: StoreConnection, status: Status) => {
    const giveUpAt = clock.now() + LONGEST_DELAY;
    let answer = await by.acquire(claim);
    while (answer.status === 'later' && clock.now() + answer.retryIn <= giveUpAt) {
      await clock.sleep(answer.retryIn);
      answer = await by.acquire(claim);
    }
    if (answer.status === status) return answer as Extract<Answer, { status: Status }>;
    if (answer.status !== 'later') throw new Error(`it was ${answer.status}, and not ${status}`);
    throw new Error('Redis grants nothing yet, as after a loss of data or during an upgrade');
  };
  const { token } = await acquire(holder, 'granted');
  if (!(await holder.renew(claim, claim.ttl, token))) throw new Error('it was lost at once');
  await acquire(waiter, 'taken');
  await holder.inspect(claim.key);
  await holder.release(claim, 0);
  await acquire(waiter, 'granted');
  await waiter.release(claim, 0);
}
