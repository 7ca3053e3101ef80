import type { Answer } from '../../contract/store.js';
import type { Clock } from '../../core/clock.js';

/** Asks again after each "later" that ends within `limit` ms, and resolves the last answer. */
export async function afterDelays<Last extends Answer | undefined>(
  ask: () => Promise<Last>,
  limit: number,
  clock: Clock,
): Promise<Last> {
  const giveUpAt = clock.now() + limit;
  for (;;) {
    const answer = await ask();
    if (answer?.status !== 'later' || clock.now() + answer.retryIn > giveUpAt) return answer;
    await clock.sleep(answer.retryIn);
  }
}
