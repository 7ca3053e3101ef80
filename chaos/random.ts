import { createHash } from 'node:crypto';

/** A repeatable stream of choices. Streams with different names are independent. */
export class Random {
  #drawn = 0;

  constructor(
    private readonly seed: number,
    private readonly name: string,
  ) {}

  /** A whole number from `min` to `max`. */
  between(min: number, max: number): number {
    const hash = createHash('sha256').update(`${this.seed}/${this.name}/${this.#drawn++}`).digest();
    return Math.round(min) + (hash.readUInt32BE() % (Math.round(max) - Math.round(min) + 1));
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)]!;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const rest = [...items];
    return items.flatMap(() => rest.splice(this.between(0, rest.length - 1), 1));
  }
}
