import { mayJoin } from '../contract/admission.js';
import type { Entry } from './entry.js';
import { Roster } from './roster.js';

interface KeyHolders {
  readonly entries: Set<Entry>;
  /** Granted, but waiting for holders of the other kind to leave. */
  readonly pending: Map<Entry, () => void>;
}

/**
 * The outermost entries that work is running under in this process. The store and the in-process
 * fallback know nothing of each other, so this is where their holders are kept apart.
 */
export class LocalHolders {
  /** Called whenever the last holder leaves. */
  onEmpty: (() => void) | undefined;
  private readonly entries = new Roster<Entry>();
  /** Kept from the first degraded holder until the last holder leaves: normal ones need no look-up. */
  private byKey: Map<string, KeyHolders> | undefined;

  get size(): number {
    return this.entries.size;
  }

  all(): Entry[] {
    return this.entries.all();
  }

  /** For hints only: among very many holders it may miss one, rather than be slow. */
  seemsToHave(key: string): boolean {
    return this.entries.sample().some((entry) => entry?.key === key);
  }

  tryEnter(entry: Entry): boolean {
    if (entry.hold.degraded) this.keepIndex();
    if (this.byKey) {
      const { entries } = this.holdersOf(entry);
      if (clashes(entry, entries)) return false;
      entries.add(entry);
    }
    entry.rosterId = this.entries.add(entry);
    return true;
  }

  /** Waits for the holders of the other kind to leave. */
  async enter(entry: Entry): Promise<void> {
    const { call } = entry.handle;
    const { pending } = this.holdersOf(entry);
    await call.suspend<void>((resume) => {
      pending.set(entry, resume);
      return () => pending.delete(entry);
    }, call.busyTimeout(entry.key));
  }

  leave(entry: Entry): void {
    this.entries.delete(entry.rosterId);
    if (this.byKey) this.admitPending(entry, this.byKey);
    if (this.size > 0) return;
    this.byKey = undefined;
    this.onEmpty?.();
  }

  private admitPending(leaver: Entry, byKey: Map<string, KeyHolders>): void {
    const { entries, pending } = this.holdersOf(leaver);
    entries.delete(leaver);
    for (const [entry, resume] of pending) {
      if (!this.tryEnter(entry)) continue;
      pending.delete(entry);
      resume();
    }
    if (entries.size === 0) byKey.delete(leaver.key);
  }

  private keepIndex(): void {
    if (this.byKey) return;
    this.byKey = new Map();
    for (const entry of this.all()) this.holdersOf(entry).entries.add(entry);
  }

  private holdersOf({ key }: Entry): KeyHolders {
    const holders = this.byKey!.get(key) ?? { entries: new Set(), pending: new Map() };
    this.byKey!.set(key, holders);
    return holders;
  }
}

function clashes({ hold }: Entry, present: Set<Entry>): boolean {
  for (const { hold: other } of present) {
    if (other.degraded === hold.degraded) continue;
    if (!mayJoin(other.claim, present.size, hold.claim)) return true;
  }
  return false;
}
