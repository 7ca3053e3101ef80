import { monitorEventLoopDelay } from 'node:perf_hooks';
import { createLockService, type LockService } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import type { TestServer } from '../servers/server.js';
import { until } from '../until.js';
import { AppProcess } from './app-process.js';

/** Outlasts every wait in a scenario, so a key that comes free was released and did not expire. */
export const LONG_TTL = 60_000;

const TIME_ZONES = ['Pacific/Kiritimati', 'America/St_Johns', 'Asia/Kathmandu'];

let keys = 0;

/** Plain enough to appear as it is in every store's requests. */
export const newKey = (): string => `fault${process.pid}x${keys++}x`;

/** A server, the app processes that use it, and a lock service in the test's own process. */
export class Stage {
  server!: TestServer;
  /** Connects past the proxies, so only faults of the server itself touch it. */
  locks!: LockService;
  url!: string;
  readonly #apps: AppProcess[] = [];

  constructor(readonly ttl: number) {}

  async open(server: TestServer, url: string, apps: number): Promise<void> {
    this.server = server;
    this.url = url;
    this.locks = createLockService({ store: await storeFromUrl(url), logger: false });
    await Promise.all([this.apps(apps), this.connected()]);
  }

  /** That many live apps, each connected. Apps serve many scenarios, as they are slow to start. */
  async apps(count: number, url = this.url): Promise<AppProcess[]> {
    const live = this.#apps.filter((app) => app.exit === undefined && app.url === url);
    return Promise.all(
      Array.from({ length: count }, async (_, index) => {
        const app = live[index] ?? (await this.#boot(url));
        await until(async () => (await app.tryKey(newKey())) === 'ok', { interval: 100 });
        return app;
      }),
    );
  }

  async app(): Promise<AppProcess> {
    return (await this.apps(1))[0]!;
  }

  async connected(): Promise<void> {
    await until(() => this.locks.withLock(newKey(), () => true), { interval: 100 });
  }

  /** Resolves when nobody holds or awaits the key, and another process can take it. */
  async vacated(key: string): Promise<void> {
    await until(async () => {
      const { holders, waiters } = await this.locks.inspect(key);
      return holders.length + waiters.length === 0;
    });
    await this.locks.withLock(key, () => {}, { wait: '10s' });
  }

  /** Ends the faults that a failed scenario may have left. */
  heal(): void {
    this.server?.thaw();
    for (const app of this.#apps) {
      app.thaw();
      app.proxy.heal();
      app.finishAll();
      app.send({ type: 'skew', ms: 0 });
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#apps.map((app) => app.stop()));
    try {
      await this.locks?.close();
    } finally {
      await this.server?.stop();
    }
  }

  #boot(url: string): Promise<AppProcess> {
    const app = new AppProcess();
    const timeZone = TIME_ZONES[this.#apps.push(app) % TIME_ZONES.length]!;
    return app.boot({ url, ttl: this.ttl, longTtl: LONG_TTL }, timeZone);
  }
}

/**
 * Checks a promised delay, which `scenario` gives in ms. A busy machine can only add to a delay,
 * so the stalls seen meanwhile are allowed for, and one of three runs has to keep the limit.
 */
export async function keepsLimit(limit: number, scenario: () => Promise<number>): Promise<void> {
  const delays: number[] = [];
  while (delays.length < 3) {
    const stalls = monitorEventLoopDelay();
    stalls.enable();
    const delay = await scenario().finally(() => stalls.disable());
    if (delay <= limit + (2 * stalls.max) / 1e6) return;
    delays.push(Math.round(delay));
  }
  throw new Error(`Took ${delays.join(', ')} ms, but the limit is ${limit} ms`);
}
