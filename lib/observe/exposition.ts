import { Counter, Gauge, Histogram } from 'prom-client';
import type { FailureReason } from '../engine/events.js';
import type { Distribution, LockSeries, StoreSeries } from './series.js';

/** Where the metrics get their values. */
export interface Figures {
  readonly buckets: readonly number[];
  readonly locks: ReadonlyMap<string, LockSeries>;
  readonly stores: ReadonlyMap<string, StoreSeries>;
  oldestHolds(): Map<LockSeries, number>;
}

export type LockMetric = Counter | Gauge | Histogram;

type Labels = Record<string, string>;

/** One metric's label names, and what each of its series has to report now. */
interface Source<Value> {
  readonly labelNames: string[];
  read(): [Labels, Value][];
}

/** Makes prom-client's own metrics, in no registry yet. They fetch their figures when they are read. */
export function createMetrics(figures: Figures): LockMetric[] {
  const byLock = <T>(read: (series: LockSeries) => T) => source('lock_key', figures.locks, read);
  const byStore = <T>(read: (series: StoreSeries) => T) => source('store', figures.stores, read);
  const lockCount = (name: 'attempts' | 'acquired' | 'lost' | 'wakeups') =>
    byLock((series) => drain(series, name));
  const storeCount = (name: 'requests' | 'errors' | 'degraded') =>
    byStore((series) => drain(series, name));

  const waits = byLock(({ grantedWaits, failedWaits }) => ({
    true: grantedWaits,
    false: failedWaits,
  }));
  const holds = byLock((series) => series.holds);
  const failures = byLock(({ failed }) => {
    const reasons = Object.keys(failed) as FailureReason[];
    return Object.fromEntries(reasons.map((reason) => [reason, drain(failed, reason)]));
  });
  const held = byLock((series) => series.held);
  const waiting = byLock((series) => series.waiting);
  const oldest: Source<number> = {
    labelNames: ['lock_key'],
    read() {
      const ages = figures.oldestHolds();
      return byLock((series) => (ages.get(series) ?? 0) / 1000).read();
    },
  };
  const circuits = byStore((series) => Math.sign(series.openCircuits));

  const { buckets } = figures;
  return [
    histogram(
      'lock_wait_duration_seconds',
      'Time until a lock is granted or refused',
      buckets,
      split(waits, 'acquired'),
    ),
    histogram('lock_hold_duration_seconds', 'Time from grant to release', buckets, holds),
    counter('lock_attempt_total', 'Calls that asked for a lock', lockCount('attempts')),
    counter('lock_acquired_total', 'Calls that were granted a lock', lockCount('acquired')),
    counter(
      'lock_acquire_failed_total',
      'Calls that were not granted a lock',
      split(failures, 'reason'),
    ),
    counter('lock_lost_total', 'Locks lost before their work ended', lockCount('lost')),
    counter('lock_wakeups_total', 'Waiters woken by the store', lockCount('wakeups')),
    gauge('lock_held', 'Calls that hold a lock', held, 'sum'),
    gauge('lock_waiting', 'Calls that wait for a lock', waiting, 'sum'),
    gauge('lock_oldest_hold_seconds', 'Age of the oldest hold', oldest, 'max'),
    counter('lock_store_requests_total', 'Requests to the store', storeCount('requests')),
    counter('lock_store_errors_total', 'Requests that failed', storeCount('errors')),
    counter('lock_degraded_total', 'Locks granted by the local fallback', storeCount('degraded')),
    gauge('lock_circuit_open', '1 while the circuit breaker is open', circuits, 'max'),
  ];
}

function source<Series, Value>(
  label: string,
  all: ReadonlyMap<string, Series>,
  read: (series: Series) => Value,
): Source<Value> {
  return {
    labelNames: [label],
    read: () => Array.from(all, ([name, series]) => [{ [label]: name }, read(series)]),
  };
}

/** Makes a series of each property of a value, under one more label. */
function split<Value>(whole: Source<Record<string, Value>>, label: string): Source<Value> {
  return {
    labelNames: [...whole.labelNames, label],
    read: () =>
      whole
        .read()
        .flatMap(([labels, parts]) =>
          Object.entries(parts).map(([name, part]): [Labels, Value] => [
            { ...labels, [label]: name },
            part,
          ]),
        ),
  };
}

function drain<Name extends string>(counts: Record<Name, number>, name: Name): number {
  const count = counts[name];
  counts[name] = 0;
  return count;
}

function gauge(name: string, help: string, from: Source<number>, aggregator: 'sum' | 'max'): Gauge {
  const collect = () => from.read().forEach(([labels, value]) => metric.set(labels, value));
  const { labelNames } = from;
  const metric: Gauge = new Gauge({ name, help, labelNames, aggregator, registers: [], collect });
  return metric;
}

function counter(name: string, help: string, from: Source<number>): Counter {
  const metric = new Counter({ name, help, labelNames: from.labelNames, registers: [] });
  const isNew = firstSight();
  return flushing(metric, () => {
    for (const [labels, count] of from.read()) {
      if (isNew(labels) || count > 0) metric.inc(labels, count);
    }
  });
}

/** One series inside a `Histogram` of prom-client 15, which has no public way to add many values. */
interface HistogramSeries {
  readonly labels: Labels;
  readonly bucketValues: Record<number, number>;
  sum: number;
  count: number;
}

function histogram(
  name: string,
  help: string,
  bounds: readonly number[],
  from: Source<Distribution>,
): Histogram {
  const { labelNames } = from;
  const metric = new Histogram({ name, help, labelNames, buckets: [...bounds], registers: [] });
  const inner = metric as unknown as { hashMap: Record<string, HistogramSeries> };
  const idOf = (labels: Labels) => JSON.stringify(labels, labelNames);
  const index = () => new Map(Object.values(inner.hashMap).map((one) => [idOf(one.labels), one]));
  const isNew = firstSight();

  return flushing(metric, () => {
    const due = from.read().filter(([labels, added]) => isNew(labels) || !added.isEmpty);
    const known = index();
    for (const [labels] of due) {
      if (!known.has(idOf(labels))) Histogram.prototype.zero.call(metric, labels);
    }
    const all = index();
    for (const [labels, added] of due) {
      const series = all.get(idOf(labels))!;
      bounds.forEach((bound, bucket) => (series.bucketValues[bound]! += added.counts[bucket]!));
      series.count += added.counts.reduce((sum, count) => sum + count);
      series.sum += added.sum;
      added.clear();
    }
  });
}

/** A series starts at zero, so that `rate()` sees its first event. Once removed, it waits for one. */
function firstSight(): (labels: Labels) => boolean {
  const seen = new Set<string>();
  return (labels) => seen.size < seen.add(JSON.stringify(labels)).size;
}

/** Has the metric catch up before it is read, and before values are dropped from it. */
function flushing<M extends Counter | Histogram>(metric: M, flush: () => void): M {
  const methods = metric as unknown as Record<string, ((...args: unknown[]) => void) | undefined>;
  for (const name of ['reset', 'remove', 'zero']) {
    const method = methods[name];
    if (method) methods[name] = (...args) => (flush(), method.apply(metric, args));
  }
  return Object.assign(metric, { collect: flush });
}
