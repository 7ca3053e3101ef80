import { Deferred } from '../../core/deferred.js';
import type { Receiver } from '../../core/deferred.js';
import type { Call } from '../call.js';
import type { Hold } from '../lease/hold.js';
import type { LeaseSource } from './lease-source.js';
import { Waiter } from './waiter.js';
import type { WaitOptions } from './waiter.js';

/** One at the start and one after a wait. More could cost a request for each pair of keys. */
const MOST_ROUNDS = 2;

/** A single try for one key. With neither a hold nor a failure, it found the key taken. */
class KeyTry implements Receiver<Hold>, WaitOptions {
  hold: Hold | undefined;
  failure: { readonly error: unknown } | undefined;

  constructor(private readonly onAnswered: (answered: KeyTry) => void) {}

  resolve(hold: Hold): void {
    this.hold = hold;
    this.onAnswered(this);
  }

  reject(error: unknown): void {
    this.failure = { error };
    this.onAnswered(this);
  }

  onTaken(): void {
    this.onAnswered(this);
  }
}

/** Tries several of a call's keys in one round trip, since most are free. */
export class OptimisticMultiAcquire {
  /** Those that got the call's next keys, in order. */
  private granted: KeyTry[] | undefined;
  private rounds = 0;
  private notBefore = 0;

  /** @param mayBeFree Whether a key is worth a try. */
  constructor(
    private readonly source: LeaseSource,
    private readonly call: Call,
    private readonly mayBeFree: (key: string) => boolean,
  ) {}

  /** The hold on the call's next key, if an earlier round has got it. */
  next(): Hold | undefined {
    return this.granted?.shift()?.hold;
  }

  /** Tries the keys from `index` on, or gives nothing if that is not worth a round trip. */
  tryFrom(index: number): Promise<void> | undefined {
    if (index < this.notBefore || this.rounds === MOST_ROUNDS) return undefined;
    const { keys } = this.call;
    let end = index;
    while (end < keys.length && this.mayBeFree(keys[end]!)) end++;
    if (end - index < 2) return undefined;
    this.rounds++;
    this.notBefore = end;
    return this.tryAll(index, keys.slice(index, end));
  }

  giveBack(): void {
    for (let unused; (unused = this.next());) void unused.release(true);
  }

  private tryAll(firstIndex: number, keys: string[]): Promise<void> {
    const { source, call } = this;
    const round = new Deferred<void>();
    let unanswered = keys.length;
    let hasFailed = false;
    const onAnswered = ({ failure }: KeyTry): void => {
      // The other tries may be sitting out a grace period, and the caller must not wait for them.
      if (failure && !hasFailed) {
        hasFailed = true;
        call.failWaits(failure.error);
      }
      if (--unanswered === 0) round.resolve(this.keep(firstIndex, tries));
    };
    const tries = keys.map(() => new KeyTry(onAnswered));
    const now = source.session.clock.now();
    tries.forEach((one, index) => new Waiter(source, call, keys[index]!, one, one, now).start());
    return round.promise;
  }

  /** Keeps the holds up to the first key that is taken: holding a later one could deadlock. */
  private keep(firstIndex: number, tries: KeyTry[]): Promise<void> | undefined {
    this.granted = tries;
    const gap = tries.findIndex(({ hold }) => !hold);
    if (gap < 0) return undefined;
    this.notBefore = firstIndex + gap + 1;
    return undo(tries.splice(gap));
  }
}

/** Gives back what was got behind a key that was not. It rejects if that key's try failed. */
async function undo(tries: KeyTry[]): Promise<void> {
  const returned = tries.map(async ({ hold }) => hold?.release(true));
  const { failure } = tries[0]!;
  if (failure) throw failure.error;
  // Awaited, or the call could find its own claim in the way when it asks again.
  await Promise.all(returned);
}
