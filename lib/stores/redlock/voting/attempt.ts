/** What one server may have of a lock. */
export interface Copy {
  readonly attempt: LockAttempt;
  sent: boolean;
  /** The generation of the server's data in which it last voted for the lock. */
  generation: string;
  /** Casts a vote that has not been needed so far. Most locks end before it is. */
  deferred: (() => void) | undefined;
}

/** One attempt to take a key, and the lock if it wins. */
export class LockAttempt {
  /** The end of its lease, as `systemClock.now()`. */
  expiresAt = 0;
  /** A renewal is under way or has failed. */
  isInDoubt = false;
  /** By the server's index. */
  readonly copies: (Copy | undefined)[] = [];

  /** @param id New for each attempt, so the late clean-up of one cannot touch the next. */
  constructor(
    readonly key: string,
    readonly id = '',
  ) {}
}

export function newCopy(attempt: LockAttempt): Copy {
  return { attempt, sent: false, generation: '', deferred: undefined };
}
