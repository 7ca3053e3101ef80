import type { Claim } from '../../contract/store.js';
import type { Wait } from '../call.js';
import { ownersOf } from '../ownership/context.js';
import type { Frame, Owner } from '../ownership/frame.js';
import { Handle } from '../ownership/handle.js';
import type { AwaitedClaim } from './annotation.js';

const LONGEST_LABEL = 200;

/** A call that holds locks, or is nested in one that does, and waits in a store's queue. */
export class BlockedCall {
  readonly awaited: AwaitedClaim;

  constructor(
    private readonly handle: Handle,
    private readonly waiter: Wait & { readonly claim: Claim },
    readonly since: number,
    rank: number,
  ) {
    const { store, session, label } = handle.call;
    const { key, id } = waiter.claim;
    const claim = `${session.id}:${id}`;
    this.awaited = { store, key, claim, label: label.slice(0, LONGEST_LABEL), rank };
  }

  /** The frames that cannot end while it waits. */
  blockedFrames(): Frame[] {
    const chain = [this.handle, ...ownersOf(this.handle.context)];
    // A call with `reentrant: false` is a stranger to the holders around it.
    const stranger = chain.findIndex(
      (one) => one instanceof Handle && !one.call.settings.reentrant,
    );
    const owners = new Set<Owner>(stranger < 0 ? chain : chain.slice(0, stranger + 1));
    const frames: Frame[] = [];
    for (const owner of owners) {
      for (const frame of owner.frames) {
        if (!frame.open || frame.hold.degraded) continue;
        frames.push(frame);
        // Siblings that wait for their turn behind it are blocked too.
        const { access, parent } = frame;
        // In a semaphore's hold they enter one at a time, whatever their own permits.
        const isAlone = access.permits === 1 || (parent?.access.permits ?? 1) > 1;
        const behind = isAlone ? (parent?.nestedWaiters ?? []) : [];
        for (const { dependents } of behind) dependents.forEach((one) => owners.add(one));
      }
    }
    return frames;
  }

  refuse(labels: readonly string[]): void {
    const cycle = labels.map((label) => JSON.stringify(label)).join(', ');
    const problem = `would deadlock: the calls that wait for ${cycle} each hold what another needs`;
    this.waiter.fail(this.handle.call.busy(this.awaited.key, problem, 'deadlock'));
  }
}
