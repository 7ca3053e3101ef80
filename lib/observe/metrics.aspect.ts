import type { LockService } from '../lock.service.js';
import { LockMetrics } from './metrics.js';
import type { MetricsOptions } from './metrics.js';

/** Turns lock events into Prometheus metrics, labelled by masked key. */
export class LockMetricsAspect {
  private readonly metrics: LockMetrics | undefined;

  constructor(options: MetricsOptions | boolean = true) {
    if (options !== false) this.metrics = LockMetrics.of(options === true ? {} : options);
  }

  observe(locks: LockService): this {
    const { engine, events, storeNames } = locks;
    const { metrics } = this;
    if (!metrics) return this;
    metrics.watch(engine);
    // Series that start at zero let `rate()` see their first event.
    storeNames.forEach((name) => metrics.store(name));

    events.on('attempt', ({ label }) => {
      const series = metrics.lock(label);
      series.attempts++;
      series.waiting++;
    });
    events.on('acquired', ({ label }, waited) => {
      const series = metrics.lock(label);
      series.waiting--;
      series.acquired++;
      series.held++;
      series.grantedWaits.observe(waited);
    });
    events.on('failed', ({ label }, waited, reason) => {
      const series = metrics.lock(label);
      series.waiting--;
      series.failed[reason]++;
      series.failedWaits.observe(waited);
    });
    events.on('released', ({ label }, held) => {
      const series = metrics.lock(label);
      series.held--;
      series.holds.observe(held);
    });
    events.on('lost', ({ label }) => void metrics.lock(label).lost++);
    events.on('wakeup', ({ label }) => void metrics.lock(label).wakeups++);

    events.on('storeRequest', (store) => void metrics.store(store).requests++);
    events.on('storeError', (store) => void metrics.store(store).errors++);
    events.on('degraded', ({ store }) => void metrics.store(store).degraded++);
    events.on(
      'circuit',
      (store, open) => void (metrics.store(store).openCircuits += open ? 1 : -1),
    );
    return this;
  }
}
