import { mayJoin } from '../stores/admission.js';
import type { Call } from './call.js';
import type { Hold } from './hold.js';

interface Pending {
  readonly hold: Hold;
  readonly resume: () => void;
}

/**
 * The holds that work is running under in this process, by key. The store and the in-process
 * fallback know nothing of each other, so this is where their holders are kept apart.
 */
export class LocalHolders {
  /** Called whenever the last hold leaves. */
  onEmpty: (() => void) | undefined;
  private readonly holds = new Map<string, Hold | Set<Hold>>();
  private readonly pending = new Map<string, Set<Pending>>();
  private degradedCount = 0;

  get isEmpty(): boolean {
    return this.holds.size === 0;
  }

  has(key: string): boolean {
    return this.holds.has(key);
  }

  all(): Hold[] {
    return [...this.holds.keys()].flatMap((key) => this.of(key));
  }

  tryEnter(hold: Hold): boolean {
    const { key } = hold.claim;
    const present = this.holds.get(key);
    if (present && this.clashes(hold)) return false;
    if (!present) this.holds.set(key, hold);
    else if (present instanceof Set) present.add(hold);
    else this.holds.set(key, new Set([present, hold]));
    if (hold.degraded) this.degradedCount++;
    return true;
  }

  /** Waits for the holders of the other kind to leave. */
  enter(hold: Hold, call: Call): Promise<void> {
    const { key } = hold.claim;
    return call.suspend((resume) => {
      const waiter = { hold, resume };
      this.pending.set(key, (this.pending.get(key) ?? new Set()).add(waiter));
      return () => this.withdraw(waiter);
    }, call.busyTimeout(key));
  }

  leave(hold: Hold): void {
    const { key } = hold.claim;
    const present = this.holds.get(key);
    if (present instanceof Set && present.size > 1) present.delete(hold);
    else this.holds.delete(key);
    if (hold.degraded) this.degradedCount--;
    if (this.pending.size > 0) this.admitPending(key);
    if (this.isEmpty) this.onEmpty?.();
  }

  private admitPending(key: string): void {
    for (const waiter of this.pending.get(key) ?? []) {
      if (!this.tryEnter(waiter.hold)) continue;
      this.withdraw(waiter);
      waiter.resume();
    }
  }

  private withdraw(waiter: Pending): void {
    const { key } = waiter.hold.claim;
    const waiters = this.pending.get(key);
    if (waiters?.delete(waiter) && waiters.size === 0) this.pending.delete(key);
  }

  private clashes({ claim, degraded }: Hold): boolean {
    if (!degraded && this.degradedCount === 0) return false;
    const present = this.of(claim.key);
    return present.some(
      (other) => other.degraded !== degraded && !mayJoin(other.claim, present.length, claim),
    );
  }

  private of(key: string): Hold[] {
    const present = this.holds.get(key) ?? new Set<Hold>();
    return present instanceof Set ? [...present] : [present];
  }
}
