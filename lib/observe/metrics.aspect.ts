import type { LockService } from '../lock.service.js';
import { LockMetrics } from './metrics.js';
import type { MetricsOptions } from './metrics.js';

/** Turns lock events into Prometheus metrics, labelled by masked key. */
export class LockMetricsAspect {
  private readonly metrics: LockMetrics | undefined;

  constructor(options: MetricsOptions | boolean = true) {
    if (options !== false) this.metrics = LockMetrics.of(options === true ? {} : options);
  }

  observe({ events, storeNames }: LockService): this {
    const { metrics } = this;
    if (!metrics) return this;

    events.on('attempt', ({ label }) => {
      const series = metrics.lock(label);
      series.attempts++;
      series.waiting++;
    });
    events.on('acquired', (call, waited) => {
      const series = metrics.lock(call.label);
      series.waiting--;
      series.acquired++;
      series.heldSince.set(call, performance.now());
      series.grantedWaits.observe(waited / 1000);
    });
    events.on('failed', ({ label }, waited, reason) => {
      const series = metrics.lock(label);
      series.waiting--;
      series.failed[reason]++;
      series.failedWaits.observe(waited / 1000);
    });
    events.on('released', (call, held) => {
      const series = metrics.lock(call.label);
      series.heldSince.delete(call);
      series.holds.observe(held / 1000);
    });
    events.on('lost', ({ label }) => void metrics.lock(label).lost++);
    events.on('wakeup', ({ label }) => void metrics.lock(label).wakeups++);

    const stores = Object.fromEntries(storeNames.map((name) => [name, metrics.store(name)]));
    events.on('storeRequest', (store) => void stores[store]!.requests++);
    events.on('storeError', (store) => void stores[store]!.errors++);
    events.on('degraded', ({ store }) => void stores[store]!.degraded++);
    events.on('circuit', (store, open) => void (stores[store]!.openCircuits += open ? 1 : -1));
    return this;
  }
}
