import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

export interface UntilOptions {
  timeout?: number;
  interval?: number;
}

/** Polls until `condition` gives a truthy value, and resolves it. A throw counts as "not yet". */
export async function until<T>(
  condition: () => T | Promise<T>,
  { timeout = 20_000, interval = 20 }: UntilOptions = {},
): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeout;
  // Made here, so that its stack shows the caller.
  const failure = new Error(`Not true within ${timeout} ms: ${String(condition)}`);
  do {
    try {
      const value = await condition();
      if (value) return value;
      delete failure.cause;
    } catch (error) {
      failure.cause = error;
    }
    await sleep(interval);
  } while (performance.now() < deadline);
  throw failure;
}

/** A promise with its settle functions, for work that ends when the test says so. */
export function deferred<T = void>() {
  let resolve!: (value: T) => void;
  let reject!: (reason: unknown) => void;
  const promise = new Promise<T>((...settle) => ([resolve, reject] = settle));
  return { promise, resolve, reject };
}
