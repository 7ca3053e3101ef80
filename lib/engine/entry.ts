import { mayJoin } from '../contract/admission.js';
import type { Access } from '../contract/store.js';
import type { Handle } from './handle.js';
import type { Hold } from './hold.js';
import type { Verdict } from './verdict.js';

/** A nested call that waits for its siblings. */
export interface Turn {
  readonly parent: Entry;
  readonly handle: Handle;
  readonly resume: () => void;
}

/**
 * One call's stay inside one key. Nested calls are its children, and take turns among themselves.
 * An entry lasts until its own work and that of all its children has ended.
 */
export class Entry {
  children: Entry[] | undefined;
  /** Its number among the local holders. */
  rosterId = 0;
  private turns: Set<Turn> | undefined;

  constructor(
    readonly handle: Handle,
    readonly hold: Hold,
    private readonly parent?: Entry,
  ) {
    if (!parent) hold.owner = this;
  }

  get key(): string {
    return this.hold.claim.key;
  }

  /** Lets a nested call in, unless it has to wait for its turn. */
  tryAdmit(handle: Handle): boolean {
    return !this.turns?.size && this.admitIfFree(handle);
  }

  /** Returns a function that gives up the turn. */
  enqueue(turn: Turn): () => void {
    (this.turns ??= new Set()).add(turn);
    return () => {
      this.turns?.delete(turn);
      this.admitTurns();
    };
  }

  isWaiting(turn: Turn): boolean {
    return this.turns?.has(turn) ?? false;
  }

  /** Ends the call's own work. */
  exit(unused: boolean): Verdict {
    if (!this.children?.length) return this.leave(unused);
    return this.hold.held && (this.parent !== undefined || this.hold.confirm());
  }

  lose(): void {
    this.handle.lose(this.key);
    this.children?.slice().forEach((child) => child.lose());
  }

  private leave(unused = false): Verdict {
    const { parent, hold } = this;
    if (!parent) {
      const verdict = hold.release(unused);
      this.handle.call.link.holders.leave(this);
      return verdict;
    }
    const { held } = hold;
    const siblings = parent.children!;
    siblings.splice(siblings.indexOf(this), 1);
    parent.admitTurns();
    return parent.handle.open || siblings.length > 0 ? held : parent.leave();
  }

  private admitTurns(): void {
    if (!this.turns) return;
    for (const turn of this.turns) {
      if (!this.admitIfFree(turn.handle)) return;
      this.turns.delete(turn);
      turn.resume();
    }
  }

  private admitIfFree(handle: Handle): boolean {
    const children = (this.children ??= []);
    const [sibling] = children;
    if (sibling && !mayJoin(this.shareOf(sibling.handle), children.length, this.shareOf(handle))) {
      return false;
    }
    const child = new Entry(handle, this.hold, this);
    children.push(child);
    handle.add(child);
    return true;
  }

  /** A semaphore's holder has only one permit to pass on to its children. */
  private shareOf(child: Handle): Access {
    return this.handle.call.settings.permits > 1 ? EXCLUSIVE : child.call.settings;
  }
}

const EXCLUSIVE: Access = { mode: 'write', permits: 1 };
