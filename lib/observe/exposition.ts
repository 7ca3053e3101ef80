import type { Metric, Registry } from 'prom-client';
import type { LockMetrics } from './metrics.js';
import type { Distribution, LockSeries, StoreSeries } from './series.js';

type Labels = Record<string, string | number>;

interface Sample {
  readonly labels: Labels;
  readonly value: number;
  readonly metricName?: string;
}

type Read = (metrics: LockMetrics, name: string) => Sample[];

const METRICS: [type: string, name: string, help: string, read: Read][] = [
  ['histogram', 'lock_wait_duration_seconds', 'Time until a lock is granted or refused', waits],
  ['histogram', 'lock_hold_duration_seconds', 'Time from grant to release', holds],
  ['counter', 'lock_attempt_total', 'Calls that asked for a lock', byLock('attempts')],
  ['counter', 'lock_acquired_total', 'Calls that were granted a lock', byLock('acquired')],
  ['counter', 'lock_acquire_failed_total', 'Calls that were not granted a lock', failures],
  ['counter', 'lock_lost_total', 'Locks lost before their work ended', byLock('lost')],
  ['counter', 'lock_wakeups_total', 'Waiters woken by the store', byLock('wakeups')],
  ['gauge', 'lock_held', 'Calls that hold a lock', byLock('held')],
  ['gauge', 'lock_waiting', 'Calls that wait for a lock', byLock('waiting')],
  ['gauge', 'lock_oldest_hold_seconds', 'Age of the oldest hold', oldestHolds],
  ['counter', 'lock_store_requests_total', 'Requests to the store', byStore('requests')],
  ['counter', 'lock_store_errors_total', 'Requests that failed', byStore('errors')],
  ['counter', 'lock_degraded_total', 'Locks granted by the local fallback', byStore('degraded')],
  ['gauge', 'lock_circuit_open', '1 while the circuit breaker is open', byStore('circuitOpen')],
];

/** Registers metrics that read their samples from `metrics` at each scrape. */
export function expose(metrics: LockMetrics, registry: Registry): void {
  for (const [type, name, help, read] of METRICS) {
    const aggregator = name === 'lock_oldest_hold_seconds' ? 'max' : 'sum';
    // An OpenMetrics registry renames counters in place.
    const header = { type, name, help, aggregator };
    const get = () => Promise.resolve({ ...header, values: read(metrics, name) });
    const reset = () => metrics.resetCounts();
    registry.registerMetric(Object.assign(header, { get, reset }) as unknown as Metric);
  }
}

function eachLock(metrics: LockMetrics, read: (series: LockSeries, labels: Labels) => Sample[]) {
  return [...metrics.locks].flatMap(([label, series]) => read(series, { lock_key: label }));
}

function byLock(figure: 'attempts' | 'acquired' | 'lost' | 'wakeups' | 'held' | 'waiting'): Read {
  return (metrics) => eachLock(metrics, (series, labels) => [{ labels, value: series[figure] }]);
}

function byStore(figure: keyof StoreSeries): Read {
  return ({ stores }) =>
    Array.from(stores, ([store, series]) => ({ labels: { store }, value: series[figure] }));
}

function failures(metrics: LockMetrics): Sample[] {
  return eachLock(metrics, ({ failed }, labels) =>
    Object.entries(failed).map(([reason, value]) => ({ labels: { ...labels, reason }, value })),
  );
}

function oldestHolds(metrics: LockMetrics): Sample[] {
  const ages = metrics.oldestHolds();
  return eachLock(metrics, (series, labels) => [{ labels, value: (ages.get(series) ?? 0) / 1000 }]);
}

function waits(metrics: LockMetrics, name: string): Sample[] {
  return eachLock(metrics, ({ grantedWaits, failedWaits }, labels) => [
    ...histogram(name, grantedWaits, { ...labels, acquired: 'true' }),
    ...histogram(name, failedWaits, { ...labels, acquired: 'false' }),
  ]);
}

function holds(metrics: LockMetrics, name: string): Sample[] {
  return eachLock(metrics, (series, labels) => histogram(name, series.holds, labels));
}

function histogram(name: string, { bounds, counts, sum }: Distribution, labels: Labels): Sample[] {
  let total = 0;
  const buckets = counts.map((count, index) => ({
    metricName: `${name}_bucket`,
    labels: { le: bounds[index] ?? '+Inf', ...labels },
    value: (total += count),
  }));
  return [
    ...buckets,
    { metricName: `${name}_sum`, labels, value: sum },
    { metricName: `${name}_count`, labels, value: total },
  ];
}
