import type { Figures, MetricName } from '../metrics.js';
import { PERMITS, SHARDS, type Hold, type Kind } from '../protocol.js';

export const sum = (values: number[]): number => values.reduce((total, each) => total + each, 0);

/** By nearest rank, from sorted values. */
export const percentile = (sorted: Float64Array, share: number): number | undefined =>
  sorted[Math.ceil(sorted.length * share) - 1];

export function median(values: number[]): number {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

/** A median would hide these. */
const NOT_BY_MEDIAN: Partial<Record<MetricName, (values: number[]) => number>> = {
  failed: sum,
  unfinished: sum,
  overlaps: sum,
  longestWait: (values) => Math.max(...values),
};

export function summarise(rounds: Figures[]): Figures {
  const summary: Figures = {};
  for (const metric of new Set(rounds.flatMap(Object.keys) as MetricName[])) {
    const values = rounds.flatMap((round) => round[metric] ?? []);
    if (values.length > 0) summary[metric] = (NOT_BY_MEDIAN[metric] ?? median)(values);
  }
  return summary;
}

const HOLDERS_ALLOWED: Partial<Record<Kind, number>> = {
  read: Infinity,
  'kept-read': Infinity,
  semaphore: PERMITS,
  sharded: SHARDS,
};

/** How many holds began while their key already had all the holders that it may have. */
export function countOverlaps(holds: Hold[], kind: Kind = 'mutex'): number {
  const allowed = HOLDERS_ALLOWED[kind] ?? 1;
  if (allowed === Infinity) return 0;
  const endsByKey = new Map<number, number[]>();
  let overlaps = 0;
  for (const { key, from, to } of holds.toSorted((a, b) => a.from - b.from)) {
    const running = (endsByKey.get(key) ?? []).filter((end) => end > from);
    if (running.length >= allowed) overlaps++;
    endsByKey.set(key, [...running, to]);
  }
  return overlaps;
}

/** How many reads overlap one of the writes. */
export function countOverlapsWith(writes: Hold[], reads: Hold[]): number {
  return reads.filter((read) => writes.some(({ from, to }) => read.from < to && from < read.to))
    .length;
}

/** The median time from the end of one process's work to the start of another's. */
export function handOverTime(holdsByProcess: Hold[][]): number | undefined {
  const holds = holdsByProcess
    .flatMap((ofOne, process) => ofOne.map(({ from, to }) => ({ from, to, process })))
    .sort((a, b) => a.from - b.from);
  const gaps = holds.flatMap(({ from, process }, index) => {
    const previous = holds[index - 1];
    return previous && previous.process !== process ? from - previous.to : [];
  });
  return gaps.length > 0 ? median(gaps) : undefined;
}
