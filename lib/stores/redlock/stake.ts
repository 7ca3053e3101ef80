/** What one server may have of a lock. */
export interface Copy {
  readonly stake: Stake;
  sent: boolean;
  /** The run of the server that last voted for it. */
  run: string | undefined;
  /** Casts a vote that has not been needed so far. Most locks end before it is. */
  deferred: (() => void) | undefined;
}

/** One bid for a key, and the lock if it wins. */
export class Stake {
  /** New for each bid, so the late clean-up of one cannot touch the next. */
  id = '';
  /** The end of its lease, or 0 while a vote has it in doubt. */
  sureUntil = 0;
  /** By the server's place in the list. */
  readonly copies: (Copy | undefined)[] = [];

  constructor(readonly key: string) {}
}

export function newCopy(stake: Stake): Copy {
  return { stake, sent: false, run: undefined, deferred: undefined };
}
