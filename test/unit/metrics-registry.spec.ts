import { AggregatorRegistry, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { caught, faultyStore, startLocks } from './fixtures.js';

const REASONS = ['timeout', 'error', 'cancelled', 'foreign', 'skipped', 'deadlock'];
const buckets = [0.001, 0.5, 2];

/** One of each kind of ours, written in prom-client's ordinary way and fed by the same events. */
function referenceMetrics(locks, registry: Registry) {
  const config = (name: string, help: string, ...more: string[]) => {
    return { name, help, labelNames: ['lock_key', ...more], registers: [registry] };
  };
  const waits = new Histogram({
    ...config('lock_wait_duration_seconds', 'Time until a lock is granted or refused', 'acquired'),
    buckets,
  });
  const attempts = new Counter(config('lock_attempt_total', 'Calls that asked for a lock'));
  const failures = new Counter(
    config('lock_acquire_failed_total', 'Calls that were not granted a lock', 'reason'),
  );
  const holders = new Map<string, number>();
  new Gauge({
    ...config('lock_held', 'Calls that hold a lock'),
    collect() {
      holders.forEach((count, lock_key) => this.set({ lock_key }, count));
    },
  });

  locks.events.on('attempt', ({ label: lock_key }) => {
    attempts.inc({ lock_key });
    if (holders.has(lock_key)) return;
    holders.set(lock_key, 0);
    for (const acquired of ['true', 'false']) waits.zero({ lock_key, acquired });
    for (const reason of REASONS) failures.inc({ lock_key, reason }, 0);
  });
  locks.events.on('acquired', ({ label: lock_key }, waited) => {
    holders.set(lock_key, holders.get(lock_key)! + 1);
    waits.observe({ lock_key, acquired: 'true' }, waited / 1000);
  });
  locks.events.on('failed', ({ label: lock_key }, waited, reason) => {
    failures.inc({ lock_key, reason });
    waits.observe({ lock_key, acquired: 'false' }, waited / 1000);
  });
  locks.events.on('released', ({ label }) => holders.set(label, holders.get(label)! - 1));
}

/** Sums differ in their last bits, as they are added in another order. */
function comparable(value: unknown): unknown {
  const round = (digits: string) => Number(digits).toFixed(9);
  if (typeof value === 'string')
    return value
      .replace(/(?<=_sum\{.*\} )\S+/g, round)
      .split('\n')
      .sort();
  if (Array.isArray(value))
    return value.map(comparable).sort((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
  if (typeof value === 'number') return round(String(value));
  if (!value || typeof value !== 'object') return value;
  return Object.fromEntries(Object.entries(value).map(([name, one]) => [name, comparable(one)]));
}

const metric = (registry: Registry, name: string): any => registry.getSingleMetric(`lock_${name}`);
const WAITS = 'wait_duration_seconds';
const odd = 'a"\\\n,reason:b';

const CALLS: Record<string, (registry: Registry) => unknown> = {
  metrics: (registry) => registry.metrics(),
  getMetricsAsJSON: async (registry) => structuredClone(await registry.getMetricsAsJSON()),
  getMetricsAsArray: (registry) =>
    registry.getMetricsAsArray().map((one: any) => {
      const { name, help, type, aggregator, labelNames, buckets } = one;
      return [one.constructor.name, { name, help, type, aggregator, labelNames, buckets }];
    }),
  getSingleMetric: (registry) =>
    Promise.all([WAITS, 'attempt_total', 'held'].map((name) => metric(registry, name).get())),
  getSingleMetricAsString: (registry) => registry.getSingleMetricAsString(`lock_${WAITS}`),
  resetMetrics: (registry) => registry.resetMetrics(),
  clear: (registry) => registry.clear(),
  removeSingleMetric: (registry) => registry.removeSingleMetric('lock_attempt_total'),
  merge: (registry) =>
    Registry.merge([registry, new Registry(registry.contentType as any)]).metrics(),
  setDefaultLabels: (registry) => registry.setDefaultLabels({ app: 'shop', lock_key: 'none' }),
  'cluster aggregation': async (registry) => {
    const worker = JSON.stringify(await registry.getMetricsAsJSON());
    return AggregatorRegistry.aggregate([JSON.parse(worker), JSON.parse(worker)]).metrics();
  },
  'reset of a counter': (registry) => metric(registry, 'attempt_total').reset(),
  'reset of a histogram': (registry) => metric(registry, WAITS).reset(),
  'reset of a gauge': (registry) => metric(registry, 'held').reset(),
  remove: (registry) => {
    metric(registry, 'attempt_total').remove('order');
    metric(registry, WAITS).remove({ lock_key: 'order', acquired: 'true' });
  },
  zero: (registry) => metric(registry, WAITS).zero({ lock_key: 'order', acquired: 'false' }),
  "the app's own values": (registry) => {
    metric(registry, 'attempt_total').labels('order').inc(5);
    metric(registry, WAITS).labels('order', 'true').observe(3);
  },
};

describe.each([
  ['Prometheus', Registry.PROMETHEUS_CONTENT_TYPE],
  ['OpenMetrics', Registry.OPENMETRICS_CONTENT_TYPE],
])("beside prom-client's own metrics, as %s", (_, contentType: any) => {
  it.each(Object.keys(CALLS))('ours behave alike in and after %s', async (name) => {
    const [ours, theirs] = [new Registry(contentType), new Registry(contentType)];
    const locks = startLocks({ metrics: { registry: ours, buckets } });
    referenceMetrics(locks, theirs);
    for (const { name } of ours.getMetricsAsArray()) {
      if (!theirs.getSingleMetric(name)) ours.removeSingleMetric(name);
    }
    const expectAlike = async (call: (registry: Registry) => unknown) =>
      expect(comparable(await call(ours))).toEqual(comparable(await call(theirs)));
    const work = async () => {
      await locks.withLock('free', () => 1, { name: odd });
      await locks.withLock('free', () => 1, { name: 'order' });
      await locks.tryAcquire('taken', { name: 'order' });
    };
    await locks.acquire('taken', { name: 'order' });

    // The first round meets values that no scrape has read.
    for (let round = 0; round < 2; round++) {
      await work();
      await expectAlike(CALLS[name]!);
      await expectAlike(CALLS.metrics!);
      await work();
      await expectAlike(CALLS.getMetricsAsJSON!);
    }
  });
});

describe('a further app', () => {
  const attempts = async (registry: Registry) =>
    /^lock_attempt_total\{lock_key="k"\} (\d+)$/m.exec(await registry.metrics())?.[1];
  const lockOnce = (registry: Registry) =>
    startLocks({ metrics: { registry } }).withLock('k', () => 1);

  it.each([`lock_${WAITS}`, 'lock_attempt_total'])('starts after %s was removed', async (name) => {
    const registry = new Registry();
    await lockOnce(registry);
    registry.removeSingleMetric(name);
    await lockOnce(registry);
    expect(registry.getMetricsAsArray()).toHaveLength(14);
    expect(await attempts(registry)).toBe('2');
  });

  it('shares the metrics of a merged registry, whose counters OpenMetrics has renamed', async () => {
    const first = new Registry(Registry.OPENMETRICS_CONTENT_TYPE as any);
    await lockOnce(first);
    await first.metrics();
    const merged = Registry.merge([first]);
    await lockOnce(merged);
    expect([await attempts(first), await attempts(merged)]).toEqual(['2', '2']);
  });
});

it('shows an open breaker as 1 over all the workers of a cluster', async () => {
  const workers = [new Registry(), new Registry()];
  for (const registry of workers) {
    const store = faultyStore();
    const locks = startLocks({ store, metrics: { registry }, breaker: { threshold: 1 } });
    store.fail('acquire');
    store.fail('ping');
    await caught(locks.acquire('k'));
    await new Promise(setImmediate);
  }
  const reports = await Promise.all(workers.map((registry) => registry.getMetricsAsJSON()));
  expect(await AggregatorRegistry.aggregate(reports).metrics()).toContain(
    'lock_circuit_open{store="default"} 1\n',
  );
});
