import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** How long anything that must happen may take. Leases that must not run out are far longer. */
export const PATIENCE = 15_000;

/** Resolves the first truthy result of `check`. */
export async function until<T>(
  expectation: string,
  check: () => T | false | null | undefined | Promise<T | false | null | undefined>,
): Promise<T> {
  const deadline = performance.now() + PATIENCE;
  for (let pause = 5; ; pause = Math.min(2 * pause, 100)) {
    const result = await check();
    if (result) return result;
    assert.ok(performance.now() < deadline, `Timed out waiting until ${expectation}`);
    await sleep(pause);
  }
}

export function times<T>(count: number, task: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => task(index)));
}

/** Counts how many callers were inside at once. */
export class OverlapMeter {
  peak = 0;
  visits = 0;
  private inside = 0;

  readonly visit = async (): Promise<void> => {
    this.peak = Math.max(this.peak, ++this.inside);
    await sleep(2);
    this.inside--;
    this.visits++;
  };
}
