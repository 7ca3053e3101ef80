import { register } from 'prom-client';
import type { Registry, RegistryContentType } from 'prom-client';
import type { LockEngine } from '../engine/engine.js';
import { checkOptionNames, invalid, wholeNumber } from '../core/validation.js';
import { createMetrics } from './exposition.js';
import type { Figures, LockMetric } from './exposition.js';
import { LockSeries, StoreSeries } from './series.js';

export interface MetricsOptions {
  /** Default: prom-client's global registry, which `PrometheusModule` serves. */
  registry?: Registry<RegistryContentType>;
  /** The bounds of both histograms, in seconds. */
  buckets?: number[];
  /** Past this many distinct `lock_key` labels, new ones are `other`. Default 200. */
  maxLabels?: number;
}

const BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300];

/** A name can be registered only once, so an app shares the lock metrics that its registry has. */
const owners = new WeakMap<object, LockMetrics>();

/** The lock metrics of one registry. */
export class LockMetrics implements Figures {
  readonly locks = new Map<string, LockSeries>();
  readonly stores = new Map<string, StoreSeries>();
  private readonly exposed: LockMetric[];
  private engines: WeakRef<LockEngine>[] = [];

  static of(options: MetricsOptions): LockMetrics {
    checkOptionNames('metrics', options, ['registry', 'buckets', 'maxLabels']);
    const { registry = register, buckets = BUCKETS, maxLabels = 200 } = options;
    wholeNumber('metrics.maxLabels', maxLabels, 1);
    if (!Array.isArray(buckets) || !buckets.every((bound, i) => bound > (buckets[i - 1] ?? -1))) {
      throw invalid('metrics.buckets', 'an array of rising numbers', buckets);
    }
    const registered = new Set<object>(registry.getMetricsAsArray());
    const shared = [...registered].map((metric) => owners.get(metric)).find(Boolean);
    const metrics = shared ?? new LockMetrics([...buckets], maxLabels);
    for (const metric of metrics.exposed) {
      if (!registered.has(metric)) registry.registerMetric(metric);
    }
    return metrics;
  }

  private constructor(
    readonly buckets: readonly number[],
    private readonly maxLabels: number,
  ) {
    this.exposed = createMetrics(this);
    for (const metric of this.exposed) owners.set(metric, this);
  }

  lock(label: string): LockSeries {
    return this.locks.get(label) ?? this.addLock(label);
  }

  store(name: string): StoreSeries {
    return this.stores.get(name) ?? this.stores.set(name, new StoreSeries()).get(name)!;
  }

  /** Weakly, since a registry outlives its apps. */
  watch(engine: LockEngine): void {
    this.engines = [...this.engines.filter((other) => other.deref()), new WeakRef(engine)];
  }

  /** The age of each series' oldest hold, in milliseconds. */
  oldestHolds(): Map<LockSeries, number> {
    const ages = new Map<LockSeries, number>();
    for (const engine of this.engines.flatMap((weak) => weak.deref() ?? [])) {
      const now = engine.clock.now();
      for (const { call, acquiredAt } of engine.holders()) {
        if (acquiredAt === undefined) continue;
        const series = this.lock(call.label);
        ages.set(series, Math.max(ages.get(series) ?? 0, now - acquiredAt));
      }
    }
    return ages;
  }

  private addLock(label: string): LockSeries {
    if (this.locks.size >= this.maxLabels && label !== 'other') return this.lock('other');
    return this.locks.set(label, new LockSeries(this.buckets)).get(label)!;
  }
}
