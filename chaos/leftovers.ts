import { createLockService } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { now } from '../test/support/clock.js';
import { sleep, until } from '../test/support/until.js';
import type { HistoryEvent } from './history.js';

/** The keys that are still held or awaited once those of killed workers have had time to expire. */
export async function findLeftovers(
  url: string,
  keys: string[],
  patience: number,
): Promise<HistoryEvent[]> {
  const locks = createLockService({ store: await storeFromUrl(url), logger: false });
  const inspect = async (key: string) => {
    const state = await until(() => locks.inspect(key));
    const isFree = state.holders.length + state.waiters.length === 0;
    return isFree ? [] : [{ type: 'leftover', key, state } as const];
  };
  try {
    for (const deadline = now() + patience; ; await sleep(200)) {
      const leftovers = (await Promise.all(keys.map(inspect))).flat();
      if (leftovers.length === 0 || now() > deadline) return leftovers;
    }
  } finally {
    await locks.close();
  }
}
