import { Counter, Gauge, Histogram, register } from 'prom-client';
import type { Registry, RegistryContentType } from 'prom-client';
import type { FailureReason, LockCall } from '../engine/events.js';
import { checkOptionNames, invalid, wholeNumber } from '../engine/validation.js';

export interface MetricsOptions {
  /** Default: prom-client's global registry, which `PrometheusModule` serves. */
  registry?: Registry<RegistryContentType>;
  /** The bounds of both histograms, in seconds. */
  buckets?: number[];
  /** Past this many distinct `lock_key` labels, new ones are `other`. Default 200. */
  maxLabels?: number;
}

const BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300];

/** The figures of one `lock_key`. Plain numbers, which a scrape reads, keep the hot path cheap. */
export class LockSeries {
  attempts = 0;
  acquired = 0;
  lost = 0;
  wakeups = 0;
  waiting = 0;
  readonly failed: Record<FailureReason, number> = {
    timeout: 0,
    error: 0,
    cancelled: 0,
    foreign: 0,
    skipped: 0,
  };
  /** When each running holder began, oldest first. */
  readonly heldSince = new Map<LockCall, number>();

  constructor(
    readonly grantedWaits: Histogram.Internal<string>,
    readonly failedWaits: Histogram.Internal<string>,
    readonly holds: Histogram.Internal<string>,
  ) {}

  get oldestHoldSeconds(): number {
    const [since] = this.heldSince.values();
    return since === undefined ? 0 : (performance.now() - since) / 1000;
  }
}

export class StoreSeries {
  requests = 0;
  errors = 0;
  degraded = 0;
  openCircuits = 0;
}

/** A metric can be registered only once, so the apps of a process share these. */
const byRegistry = new WeakMap<object, LockMetrics>();

/** The lock metrics of one registry. */
export class LockMetrics {
  private readonly locks = new Map<string, LockSeries>();
  private readonly stores = new Map<string, StoreSeries>();
  private readonly waits: Histogram;
  private readonly holds: Histogram;

  static of(options: MetricsOptions): LockMetrics {
    checkOptionNames('metrics', options, ['registry', 'buckets', 'maxLabels']);
    const { registry = register, buckets = BUCKETS, maxLabels = 200 } = options;
    wholeNumber('metrics.maxLabels', maxLabels, 1);
    if (!Array.isArray(buckets) || !buckets.every((bound, i) => bound > (buckets[i - 1] ?? -1))) {
      throw invalid('metrics.buckets', 'an array of rising numbers', buckets);
    }
    let metrics = byRegistry.get(registry);
    // Tests clear the registry between apps.
    if (!metrics || !registry.getSingleMetric('lock_wait_duration_seconds')) {
      metrics = new LockMetrics([registry as Registry], buckets, maxLabels);
      byRegistry.set(registry, metrics);
    }
    return metrics;
  }

  private constructor(
    private readonly registers: Registry[],
    buckets: number[],
    private readonly maxLabels: number,
  ) {
    this.waits = new Histogram({
      name: 'lock_wait_duration_seconds',
      help: 'Time from asking for a lock to its grant or refusal',
      labelNames: ['lock_key', 'acquired'],
      buckets,
      registers,
    });
    this.holds = new Histogram({
      name: 'lock_hold_duration_seconds',
      help: 'Time from the grant of a lock to its release',
      labelNames: ['lock_key'],
      buckets,
      registers,
    });
    this.exposeLocks();
    this.exposeStores();
  }

  lock(label: string): LockSeries {
    return this.locks.get(label) ?? this.addLock(label);
  }

  store(name: string): StoreSeries {
    const series = this.stores.get(name) ?? new StoreSeries();
    this.stores.set(name, series);
    return series;
  }

  private addLock(label: string): LockSeries {
    if (this.locks.size >= this.maxLabels && label !== 'other') return this.lock('other');
    // Series that start at zero let `rate()` see their first event.
    this.waits.zero({ lock_key: label, acquired: 'true' });
    this.waits.zero({ lock_key: label, acquired: 'false' });
    this.holds.zero({ lock_key: label });
    const series = new LockSeries(
      this.waits.labels(label, 'true'),
      this.waits.labels(label, 'false'),
      this.holds.labels(label),
    );
    this.locks.set(label, series);
    return series;
  }

  private exposeLocks(): void {
    const expose = (name: string, help: string, read: (series: LockSeries) => number): void =>
      this.expose(name, help, ['lock_key'], () =>
        Array.from(this.locks, ([label, series]) => [[label], read(series)]),
      );
    expose('lock_attempt_total', 'Calls that asked for a lock', (lock) => lock.attempts);
    expose('lock_acquired_total', 'Calls that were granted a lock', (lock) => lock.acquired);
    expose('lock_lost_total', 'Locks lost before their work ended', (lock) => lock.lost);
    expose('lock_wakeups_total', 'Waiters woken by the store', (lock) => lock.wakeups);
    expose('lock_held', 'Calls that hold a lock', (lock) => lock.heldSince.size);
    expose('lock_waiting', 'Calls that wait for a lock', (lock) => lock.waiting);
    expose('lock_oldest_hold_seconds', 'Age of the oldest hold', (lock) => lock.oldestHoldSeconds);
    this.expose('lock_acquire_failed_total', 'Calls not granted', ['lock_key', 'reason'], () =>
      [...this.locks].flatMap(([label, { failed }]) =>
        Object.entries(failed).map(([reason, count]): Sample => [[label, reason], count]),
      ),
    );
  }

  private exposeStores(): void {
    const expose = (name: string, help: string, read: (series: StoreSeries) => number): void =>
      this.expose(name, help, ['store'], () =>
        Array.from(this.stores, ([store, series]) => [[store], read(series)]),
      );
    expose('lock_store_requests_total', 'Requests to the store', (store) => store.requests);
    expose('lock_store_errors_total', 'Requests that failed', (store) => store.errors);
    expose('lock_degraded_total', 'Locks granted by the local fallback', (store) => store.degraded);
    expose('lock_circuit_open', '1 while the breaker is open', (store) =>
      Math.sign(store.openCircuits),
    );
  }

  private expose(name: string, help: string, labelNames: string[], read: () => Sample[]): void {
    const Metric = name.endsWith('_total') ? Counter : Gauge;
    const metric = new Metric({
      name,
      help,
      labelNames,
      registers: this.registers,
      collect() {
        metric.reset();
        for (const [labels, value] of read()) metric.labels(...labels).inc(value);
      },
    }) as Counter;
  }
}

type Sample = [labels: string[], value: number];
