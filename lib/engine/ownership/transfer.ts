import { checkOptionNames, duration } from '../../core/validation.js';
import type { Call } from '../call.js';
import { LEASE } from '../options.js';
import { digestOf, issueTicket, voidTicket } from '../ticket.js';
import type { Frame } from './frame.js';
import type { TransferOptions } from './lock-handle.js';
import { Scope } from './scope.js';

/** Leaves a call's keys to a ticket. The constructor refuses what cannot be transferred. */
export class Transfer {
  readonly ticket: string;
  private readonly ttl: number;

  constructor(
    private readonly call: Call,
    private readonly frames: readonly Frame[],
    options: TransferOptions,
  ) {
    checkOptionNames('transfer', options, ['ttl']);
    this.ttl = duration('ttl', options.ttl, LEASE);
    for (const frame of frames) {
      const obstacle = obstacleTo(frame);
      if (obstacle) throw call.misused(frame.key, `cannot be transferred: ${obstacle}`);
    }
    const claims = frames.map(({ hold }) => hold.claim);
    const { permits, weight = 1 } = claims[0]!;
    const keys = claims.map(({ key, mode }) => ({ key, mode }));
    this.ticket = issueTicket({ store: call.store, keys, permits, weight });
  }

  /** Resolves whether every key was still held. */
  async send(): Promise<boolean> {
    const digest = digestOf(this.ticket);
    // The frames close at once, so that no later call in a scope enters them.
    const moves = this.frames.map((frame) => {
      const moved = frame.hold.transfer(digest, this.ttl);
      for (const level of levelsOf(frame)) void level.exit();
      return moved;
    });
    const { session, keys } = this.call;
    const settled = Promise.allSettled(moves).then(async (outcomes) => {
      if (outcomes.every((one) => one.status === 'fulfilled' && one.value)) return;
      // Nobody will ever get the ticket, which may have some of the keys.
      await voidTicket(
        session,
        this.ticket,
        this.frames.map(({ hold }) => hold.claim),
      );
    });
    session.finishBeforeClose(settled);
    const moved = await Promise.all(moves).catch((fault: Error) => {
      // Callers of a store that is down have waited long enough.
      throw this.call.storeFailed(keys[0]!, fault);
    });
    await settled;
    return !moved.includes(false);
  }
}

function obstacleTo(frame: Frame): string | undefined {
  const { kind, capabilities } = frame.call.session.store;
  const { settings } = frame.root.call;
  if (!capabilities.tickets) return `the ${kind} store has no tickets`;
  if (frame.hold.degraded) return 'it is degraded';
  if (frame.hold.claim.mode === 'read' && typeof settings.lazyRelease === 'number') {
    return 'lazyRelease shares its lease with other readers';
  }
  const [own, ...above] = levelsOf(frame);
  if (above.some(({ owner }) => !(owner instanceof Scope))) {
    return 'it only re-enters the lock of an outer call';
  }
  const isShared = (level: Frame) =>
    level.children.length + [...level.nestedWaiters].length > (level === own ? 0 : 1);
  return [own!, ...above].some(isShared) ? 'other calls are still using it' : undefined;
}

function levelsOf(frame: Frame): Frame[] {
  return frame.parent ? [frame, ...levelsOf(frame.parent)] : [frame];
}
