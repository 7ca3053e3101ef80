import { createHash } from 'node:crypto';

/** A repeatable stream of choices. Streams with different names are independent. */
export class Random {
  #state: number;

  constructor(seed: number, name: string) {
    this.#state = createHash('sha256').update(`${seed}/${name}`).digest().readInt32BE();
  }

  /** From 0 up to 1, like `Math.random`. A counter, mixed by the finalizer of MurmurHash3. */
  fraction(): number {
    let bits = (this.#state = (this.#state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  /** A whole number from `min` to `max`. */
  between(min: number, max: number): number {
    return Math.round(min) + Math.floor(this.fraction() * (Math.round(max) - Math.round(min) + 1));
  }

  oneIn(count: number): boolean {
    return this.fraction() * count < 1;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)]!;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const rest = [...items];
    return items.flatMap(() => rest.splice(this.between(0, rest.length - 1), 1));
  }
}
