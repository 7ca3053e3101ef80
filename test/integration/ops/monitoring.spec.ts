import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { parse } from 'yaml';
import { promtool, startPrometheus } from '../../support/servers/prometheus.js';
import { startRedis } from '../../support/servers/redis.js';
import { until } from '../../support/until.js';
import { startScript } from './process.js';

const ALERTS = resolve('monitoring/alerts.yml');
const rules = parse(readFileSync(ALERTS, 'utf8')).groups.flatMap((group) => group.rules);
const alerts = rules.flatMap((rule) => rule.alert ?? []);
const dashboard = JSON.parse(readFileSync('monitoring/dashboard.json', 'utf8'));

/** What Grafana sends with "All" selected. */
const filledIn = (query: string) =>
  query.replaceAll('$__rate_interval', '1m').replace(/\$(job|lock_key)/g, '.*');

const panelQueries = dashboard.panels.flatMap(({ title, targets }) =>
  targets.map(({ expr, refId }) => [`${title} ${refId}`, filledIn(expr)]),
);
const variableQueries = dashboard.templating.list
  .filter(({ type }) => type === 'query')
  .map(({ name, query }) => [name, filledIn(query.replace(/label_values\((.*), \w+\)/, '$1'))]);

describe('the alert rules', () => {
  it('pass their promtool cases', async () => {
    expect(await promtool('test', 'rules', 'monitoring/alerts.test.yml')).toContain('SUCCESS');
  });

  it.each(alerts)('have a case and a runbook for %s', (alert) => {
    expect(readFileSync('monitoring/alerts.test.yml', 'utf8')).toContain(`alertname="${alert}"`);
    expect(readFileSync('docs/monitoring.md', 'utf8')).toMatch(
      new RegExp(`^### .*\\b${alert}\\b`, 'm'),
    );
  });
});

describe('a Prometheus that scrapes the sample app under load', () => {
  let redis, prometheus, url: string, redlockUrl: string;
  const apps: ReturnType<typeof startScript>[] = [];

  async function startApp(store: string): Promise<string> {
    const app = startScript('sample-app/src/main.ts', [], { LOCK_STORE_URL: store, PORT: '0' });
    apps.push(app);
    const printedUrl = () => /http:\/\/[\d.:]+/.exec(app.output.stdout)?.[0];
    await until(() => printedUrl() ?? app.child.exitCode !== null, { timeout: 60_000 });
    if (!printedUrl()) throw new Error(`The sample app did not start:\n${app.output.stderr}`);
    return printedUrl();
  }

  const post = async (path: string, to = url) => {
    const response = await fetch(to + path, { method: 'POST' });
    await response.arrayBuffer();
    return response.status;
  };
  const values = async (query: string) =>
    (await prometheus.query(query)).map(({ value }) => Number(value[1])).filter(Number.isFinite);
  const firing = async () =>
    (await prometheus.query('ALERTS{alertstate="firing"}')).map(({ metric }) => metric.alertname);

  beforeAll(async () => {
    redis = await startRedis();
    // Only Redlock names keys after its locks, so only there can a foreign key be in the way.
    [url, redlockUrl] = await Promise.all([
      startApp(redis.url),
      startApp(redis.url.replace('redis:', 'redlock:')),
    ]);
    prometheus = await startPrometheus({
      targets: [url, redlockUrl].map((target) => Number(new URL(target).port)),
      ruleFiles: [ALERTS],
      interval: '500ms',
    });
    await until(
      async () => {
        await Promise.all(Array.from({ length: 10 }, () => post('/orders/book')));
        return (await values('rate(lock_acquired_total{lock_key="stock:{sku}"}[1m]) > 0')).length;
      },
      { interval: 200, timeout: 40_000 },
    );
  }, 120_000);

  afterAll(async () => {
    for (const { child } of apps) child.kill();
    await Promise.all(apps.map(({ ended }) => ended));
    await Promise.all([prometheus?.stop(), redis?.stop()]);
  });

  it('fires no alert on a healthy app', async () => {
    await until(async () => (await values('lock_key:lock_wait_duration_seconds:p99_2m')).length);
    expect(await firing()).toEqual([]);
  });

  it('raises the alert for one call that meets a foreign key', async () => {
    await redis.call('SET', 'lock:stock:pen', 'not a lock');
    expect(await post('/orders/pen', redlockUrl)).toBe(429);
    await until(async () => (await firing()).includes('LockForeignKey'));
  });

  it.each([...panelQueries, ...variableQueries])('has data for %s', async (_, query) => {
    await until(async () => (await values(query)).length, { timeout: 10_000 });
  });

  it.each(rules.map((rule) => [rule.alert ?? rule.record, rule.expr]))(
    'evaluates %s on series that exist',
    async (_, expression) => {
      await prometheus.query(expression);
      const metrics = expression.match(/\block_(?!key\b)[\w:]+|\block_key:[\w:]+/g);
      for (const metric of metrics) await until(async () => (await values(metric)).length);
    },
  );

  // A quantile is never above the highest bound, so an alert at that bound could never fire.
  it.each([
    ['wait', 0.5],
    ['wait', 2],
    ['hold', 10],
  ])('has %s buckets at and above %d s', async (name, threshold) => {
    const buckets = await prometheus.query(`lock_${name}_duration_seconds_bucket`);
    const bounds = buckets.map(({ metric }) => Number(metric.le)).filter(Number.isFinite);
    expect(bounds).toContain(threshold);
    expect(Math.max(...bounds)).toBeGreaterThan(threshold);
  });
});
