import { mayJoin, weightOf } from '../../contract/admission.js';
import { SlotMap } from '../../core/slot-map.js';
import type { Call, Suspension } from '../call.js';
import type { Hold } from '../lease/hold.js';
import { Frame } from './frame.js';
import type { Owner, RootRegistry } from './frame.js';

interface KeyHolders {
  readonly frames: Set<Frame>;
  /** Granted, but waiting for holders of the other kind to leave. */
  readonly pending: Map<Frame, Suspension<Frame>>;
}

/**
 * The root frames on one store in this process. The store and the in-process fallback know nothing
 * of each other, so this is where their holders are kept apart.
 */
export class LocalHolders implements RootRegistry {
  /** Called whenever the last holder leaves. */
  onEmpty: (() => void) | undefined;
  private readonly frames = new SlotMap<Frame>();
  /** Kept from the first degraded holder until the last holder leaves: normal ones need no look-up. */
  private byKey: Map<string, KeyHolders> | undefined;

  get size(): number {
    return this.frames.size;
  }

  /** Whether a granted call may have had to wait for a holder of the other kind. */
  get hasHadDegraded(): boolean {
    return this.byKey !== undefined;
  }

  all(): Frame[] {
    return this.frames.all();
  }

  /** Opens the root frame on a hold, after any holders of the other kind have left. */
  enter(owner: Owner, call: Call, hold: Hold): Frame | Promise<Frame> {
    const frame = new Frame(owner, call, hold.claim, hold, this);
    return this.tryEnter(frame) ? frame : this.enterLater(frame);
  }

  leave(frame: Frame): void {
    if (!this.frames.delete(frame.registryId)) return;
    if (this.byKey) this.admitPending(frame, this.byKey);
    frame.call.report.keyFreed();
    if (this.size > 0) return;
    this.byKey = undefined;
    this.onEmpty?.();
  }

  private tryEnter(frame: Frame): boolean {
    if (frame.hold.degraded) this.keepIndex();
    if (this.byKey) {
      const { frames } = this.holdersOf(frame);
      if (clashes(frame, frames)) return false;
      frames.add(frame);
    }
    frame.registryId = this.frames.add(frame);
    frame.hold.listen(frame);
    frame.call.report.keyTaken();
    return true;
  }

  private async enterLater(frame: Frame): Promise<Frame> {
    const { call, key, hold } = frame;
    const { pending } = this.holdersOf(frame);
    hold.postponeLimits();
    try {
      return await call.suspend((wait) => {
        pending.set(frame, wait);
        wait.limit(call.deadline, () => wait.fail(call.timedOut(key)));
        return () => pending.delete(frame);
      });
    } catch (error) {
      void hold.release(true);
      throw error;
    }
  }

  private admitPending(leaver: Frame, byKey: Map<string, KeyHolders>): void {
    const { frames, pending } = this.holdersOf(leaver);
    frames.delete(leaver);
    for (const [frame, wait] of pending) {
      if (!this.tryEnter(frame)) continue;
      pending.delete(frame);
      wait.resume(frame);
    }
    if (frames.size === 0) byKey.delete(leaver.key);
  }

  private keepIndex(): void {
    if (this.byKey) return;
    this.byKey = new Map();
    for (const frame of this.all()) this.holdersOf(frame).frames.add(frame);
  }

  private holdersOf({ key }: Frame): KeyHolders {
    const holders = this.byKey!.get(key) ?? { frames: new Set(), pending: new Map() };
    this.byKey!.set(key, holders);
    return holders;
  }
}

function clashes({ hold, access }: Frame, present: Set<Frame>): boolean {
  const others = [...present];
  const used = others.reduce((sum, other) => sum + weightOf(other.access), 0);
  return others.some(
    (other) => other.hold.degraded !== hold.degraded && !mayJoin(other.access, used, access),
  );
}
