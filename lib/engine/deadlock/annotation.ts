import { LONGEST_ANNOTATION } from '../../contract/store.js';
import type { LockHolder } from '../../contract/store.js';

/** A waiting claim that a holder cannot end without. Holders publish these in their annotation. */
export interface AwaitedClaim {
  readonly store: string;
  readonly key: string;
  readonly claim: string;
  readonly label: string;
  /** A random number, by which every process picks the same victim. */
  readonly rank: number;
}

/** Claims that do not fit are left out, which can hide a cycle but never invent one. */
export function toAnnotation(awaited: readonly AwaitedClaim[]): string {
  let bytes = 1;
  const fitting = awaited
    .map((one) => JSON.stringify(one))
    .filter((text) => (bytes += Buffer.byteLength(text) + 1) <= LONGEST_ANNOTATION);
  return `[${fitting.join(',')}]`;
}

export function awaitedBy({ annotation }: LockHolder): AwaitedClaim[] {
  return annotation ? (JSON.parse(annotation) as AwaitedClaim[]) : [];
}
