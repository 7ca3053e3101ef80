import { admit, mayJoin, weightOf } from '../../../contract/admission.js';
import type { Access } from '../../../contract/store.js';
import { parseNodeName } from './format.js';

/** One claim in a key's queue, be it ours, another process's or Curator's. */
export interface Entry extends Access {
  readonly uuid: string;
  readonly sequence: number;
  /** Its ephemeral node or, when `abandoned`, its hold. */
  readonly path: string;
  readonly holdPath?: string;
  /** Only its hold is left, and whoever finds that expired must delete it. */
  readonly abandoned: boolean;
}

/**
 * A snapshot of a key's children, in order. Entries join only at the end, so a snapshot shows all
 * that can ever be ahead of an entry in it. A stale one can keep a claim waiting but never let it in.
 */
export class Queue {
  readonly holders: readonly Entry[];

  static parse(directory: string, children: readonly string[]): Queue {
    const entries = new Map<string, Entry>();
    for (const child of children) {
      const name = parseNodeName(child);
      if (!name) continue;
      const { uuid, mode, permits, weight, sequence, isHold } = name;
      const known = entries.get(uuid);
      const childPath = `${directory}/${child}`;
      const path = (isHold && known?.path) || childPath;
      const holdPath = isHold ? childPath : known?.holdPath;
      const abandoned = path === holdPath;
      entries.set(uuid, { uuid, mode, permits, weight, sequence, path, holdPath, abandoned });
    }
    return new Queue([...entries.values()].sort((a, b) => a.sequence - b.sequence));
  }

  constructor(readonly entries: readonly Entry[]) {
    this.holders = admit([], entries);
  }

  positionOf(uuid: string): number {
    return this.entries.findIndex((entry) => entry.uuid === uuid);
  }

  /**
   * The nearest entries ahead that keep out the one at `position` for as long as they all stay: one
   * that it cannot share with, or enough to use up its permits. Empty if it holds.
   */
  blockersOf(position: number): Entry[] {
    if (position < this.holders.length) return [];
    const waiter = this.entries[position] as Entry;
    let used = 0;
    for (let index = position - 1; index >= 0; index--) {
      const ahead = this.entries[index] as Entry;
      if (!mayJoin(ahead, weightOf(ahead), waiter)) return [ahead];
      if (!mayJoin(ahead, (used += weightOf(ahead)), waiter)) {
        return this.entries.slice(index, position);
      }
    }
    return this.entries.slice(0, position);
  }
}
