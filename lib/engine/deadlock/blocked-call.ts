import type { Claim } from '../../contract/store.js';
import type { Call, Wait } from '../call.js';
import { ownersOf } from '../ownership/context.js';
import type { Frame, Owner } from '../ownership/frame.js';
import { Handle } from '../ownership/handle.js';
import type { AwaitedClaim } from './annotation.js';

const LONGEST_LABEL = 200;

/** A call that holds locks, or is nested in one that does, and waits in a store's queue. */
export class BlockedCall {
  readonly awaited: AwaitedClaim;

  /** @param onAwaited Called when a call on the way to it comes to be awaited after all. */
  constructor(
    private readonly handle: Handle,
    private readonly waiter: Wait & { readonly claim: Claim },
    readonly since: number,
    rank: number,
    private readonly onAwaited: () => void,
  ) {
    const { store, session, label } = handle.call;
    const { key, id } = waiter.claim;
    const claim = `${session.id}:${id}`;
    this.awaited = { store, key, claim, label: label.slice(0, LONGEST_LABEL), rank };
  }

  /** The frames that cannot end while it waits. */
  blockedFrames(): Frame[] {
    const owners = new Set(this.waitingIn([this.handle, ...ownersOf(this.handle.context)]));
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
        for (const { dependents } of behind)
          for (const one of this.waitingIn(dependents)) owners.add(one);
      }
    }
    return frames;
  }

  refuse(labels: readonly string[]): void {
    const cycle = labels.map((label) => JSON.stringify(label)).join(', ');
    const problem = `would deadlock: the calls that wait for ${cycle} each hold what another needs`;
    this.waiter.fail(this.handle.call.busy(this.awaited.key, problem, 'deadlock'));
  }

  /** The first of `chain`, and the owners around it that wait for it. Nobody waits for background work. */
  private waitingIn(chain: readonly Owner[]): readonly Owner[] {
    const isBackground = ({ settings, awaiting }: Call) =>
      !settings.reentrant || awaiting?.check(this.onAwaited) === false;
    const last = chain.findIndex((one) => one instanceof Handle && isBackground(one.call));
    return last < 0 ? chain : chain.slice(0, last + 1);
  }
}
