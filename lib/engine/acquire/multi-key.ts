import type { Call } from '../call.js';
import type { Hold } from '../lease/hold.js';
import type { LeaseSource } from './lease-source.js';
import { Waiter } from './waiter.js';

/** One at the start and one after a wait. More could cost a request for each pair of keys. */
const MOST_ROUNDS = 2;

type Outcome = { readonly hold: Hold } | { readonly error: unknown } | 'taken';

/** Tries several of a call's keys in one round trip, since most are free. */
export class OptimisticMultiAcquire {
  /** For the next keys, in order. */
  private readonly holds: Hold[] = [];
  private rounds = 0;
  private notBefore = 0;

  /** @param mayBeFree Whether a key is worth a try. */
  constructor(
    private readonly source: LeaseSource,
    private readonly call: Call,
    private readonly mayBeFree: (key: string) => boolean,
  ) {}

  /** The hold on the key at `index` if an earlier round has got it. */
  next(): Hold | undefined {
    return this.holds.shift();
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
    return new Promise((resolve, reject) => {
      this.tryAll(keys.slice(index, end), (outcomes) =>
        this.keep(index, outcomes, resolve, reject),
      );
    });
  }

  giveBack(): void {
    for (const unused of this.holds.splice(0)) void unused.release(true);
  }

  private tryAll(keys: string[], onAnswered: (outcomes: Outcome[]) => void): void {
    const outcomes = new Array<Outcome>(keys.length);
    let unanswered = keys.length;
    keys.forEach((key, index) => {
      const record = (outcome: Outcome): void => {
        outcomes[index] = outcome;
        if (--unanswered === 0) onAnswered(outcomes);
      };
      const onError = (error: unknown) => record({ error });
      const options = { onTaken: () => record('taken') };
      try {
        new Waiter(
          this.source,
          this.call,
          key,
          (hold) => record({ hold }),
          onError,
          options,
        ).start();
      } catch (error) {
        onError(error);
      }
    });
  }

  /** Keeps the holds up to the first key that is taken: holding a later one could deadlock. */
  private keep(
    firstIndex: number,
    outcomes: Outcome[],
    resolve: () => void,
    reject: (error: unknown) => void,
  ): void {
    const gap = outcomes.findIndex((outcome) => !holdOf(outcome));
    const holds = outcomes.map(holdOf);
    this.holds.push(...(holds.splice(0, gap < 0 ? holds.length : gap) as Hold[]));
    if (gap < 0) return resolve();

    this.notBefore = firstIndex + gap + 1;
    // Awaited, or the call could find its own claim in the way when it asks again.
    const returned = holds.map(async (hold) => hold?.release(true));
    const obstacle = outcomes[gap]!;
    if (obstacle !== 'taken' && 'error' in obstacle) reject(obstacle.error);
    else void Promise.all(returned).then(() => resolve());
  }
}

function holdOf(outcome: Outcome): Hold | undefined {
  return outcome !== 'taken' && 'hold' in outcome ? outcome.hold : undefined;
}
