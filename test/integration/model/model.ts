import fc from 'fast-check';

export interface Access {
  mode: 'read' | 'write';
  permits: number;
}

export const ACCESSES = {
  read: { mode: 'read', permits: 1 },
  write: { mode: 'write', permits: 1 },
  two: { mode: 'write', permits: 2 },
  three: { mode: 'write', permits: 3 },
} as const;

/** Mostly kinds that can meet on one key, since a mismatch ends a request at once. */
export const anAccess = (usual: Access[]) =>
  fc.oneof(
    { weight: 6, arbitrary: fc.constantFrom(...usual) },
    { weight: 1, arbitrary: fc.constantFrom<Access>(...Object.values(ACCESSES)) },
  );

export const FAMILIES: Access[][] = [
  [ACCESSES.read, ACCESSES.read, ACCESSES.write],
  [ACCESSES.two],
  [ACCESSES.three],
];

/** One key, as the manual describes it. It shares no code with the library. */
export class KeyModel<Caller extends { access: Access }> {
  holders: Caller[] = [];
  queue: Caller[] = [];

  ask(caller: Caller, waits: boolean): 'held' | 'waiting' | 'LOCK_BUSY' | 'LOCK_USAGE' {
    if (this.holders.some(({ access }) => access.permits !== caller.access.permits)) {
      return 'LOCK_USAGE';
    }
    this.queue.push(caller);
    this.advance();
    if (this.holders.includes(caller)) return 'held';
    if (waits) return 'waiting';
    this.queue.pop();
    return 'LOCK_BUSY';
  }

  leave(...callers: Caller[]): void {
    this.holders = this.holders.filter((holder) => !callers.includes(holder));
    this.queue = this.queue.filter((waiter) => !callers.includes(waiter));
    this.advance();
  }

  private advance(): void {
    while (this.queue[0] && fits([...this.holders, this.queue[0]].map(({ access }) => access))) {
      this.holders.push(this.queue.shift()!);
    }
  }
}

function fits(together: Access[]): boolean {
  const readers = together.filter(({ mode }) => mode === 'read').length;
  return readers === together.length || (readers === 0 && together.length <= together[0]!.permits);
}

export function mayNest(outer: Access, inner: Access): boolean {
  if (outer.mode === 'write' && outer.permits === 1) return true;
  return outer.mode === inner.mode && outer.permits === inner.permits;
}
