import { admit, mayJoin } from '../../contract/admission.js';
import type { Access } from '../../contract/store.js';
import { parseNodeName } from './layout.js';

/** One claim in a key's queue, be it ours, another process's or Curator's. */
export interface Entry extends Access {
  readonly uuid: string;
  readonly sequence: number;
  /** Its ephemeral node or, when `abandoned`, its hold. */
  path: string;
  holdPath?: string;
  /** Only its hold is left, and whoever finds that expired must delete it. */
  abandoned: boolean;
}

/**
 * A key's children, in order. Entries join only at the end, so one that is admitted stays admitted,
 * and a stale view can keep a claim waiting but never let it in.
 */
export class Queue {
  readonly entries: Entry[];
  readonly holders: Entry[];

  constructor(directory: string, children: readonly string[]) {
    const entries = new Map<string, Entry>();
    for (const child of children) {
      const name = parseNodeName(child);
      if (!name) continue;
      const { uuid, mode, permits, sequence, isHold } = name;
      const path = `${directory}/${child}`;
      const entry = entries.get(uuid) ?? { uuid, mode, permits, sequence, path, abandoned: true };
      entries.set(uuid, entry);
      if (isHold) entry.holdPath = path;
      else Object.assign(entry, { path, abandoned: false });
    }
    this.entries = [...entries.values()].sort((a, b) => a.sequence - b.sequence);
    this.holders = admit([], this.entries);
  }

  positionOf(uuid: string): number {
    return this.entries.findIndex((entry) => entry.uuid === uuid);
  }

  /** The nearest entry ahead that the one at `position` can never hold together with. */
  blockerOf(position: number): Entry | undefined {
    const waiter = this.entries[position] as Entry;
    for (let index = position - 1; index >= 0; index--) {
      if (!mayJoin(this.entries[index], 1, waiter)) return this.entries[index];
    }
    return undefined;
  }
}
