import type { Round } from '../protocol.js';
import { keyOf } from './contender.js';

const ZIPF_KEYS = 10_000;

/** Seeded, so that every contender meets the same keys and pauses. */
export function randomNumbers(seed: number): () => number {
  const modulus = 2 ** 31 - 1;
  let state = (seed + 1) * 7919;
  return () => (state = (state * 48271) % modulus) / modulus;
}

/** Numbers the key of a caller's next cycle. */
export function keyPicker({ load, processIndex }: Round): (caller: number) => number {
  let next = 0;
  switch (load.keys) {
    case 'fresh':
      return () => next++;
    case 'own':
      return (caller) => caller;
    case 'one':
      return () => 0;
    case 'zipf':
      return zipfPicker(randomNumbers(processIndex));
  }
}

/** What all of this process's ids start with. */
export function idPrefix({ load, namespace, processIndex }: Round): string {
  const isShared = load.keys === 'one' || load.keys === 'zipf';
  const prefix = isShared ? `${namespace}-` : `${namespace}-${processIndex}-`;
  return prefix.padStart((load.keyBytes ?? 0) - keyOf('00000').length, 'x');
}

/** The key of rank n is drawn in proportion to 1/n. */
function zipfPicker(random: () => number): () => number {
  let total = 0;
  const cumulative = Float64Array.from({ length: ZIPF_KEYS }, (_, n) => (total += 1 / (n + 1)));
  return () => {
    const drawn = random() * total;
    let low = 0;
    let high = ZIPF_KEYS - 1;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (cumulative[middle]! < drawn) low = middle + 1;
      else high = middle;
    }
    return low;
  };
}
