import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import type { AcquireOptions, LockError, LockHandle, LockKey } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { tempFolder } from './cleanup.js';
import { now } from './clock.js';
import type { AppProcess } from './faults/app-process.js';
import { keepsLimit, LONG_TTL, newKey, Stage } from './faults/stage.js';
import { type TestServer, times } from './servers/server.js';
import { sleep, until } from './until.js';

/** What a store cannot do must be said here. It is checked against what the store declares. */
export interface FaultSuiteOptions<Server extends TestServer> {
  /** The suite kills, restarts and finally stops this server. */
  start(): Promise<Server>;
  /** The store's URL, where it is not just the server's. */
  url?(server: Server): string;
  /** `false` where grants carry no token. */
  fencing?: boolean;
  /** `false` where waiters do not queue in the store. */
  queue?: boolean;
  /** `true` where a server that restarts without its data grants nothing for a while. */
  restartGrace?: boolean;
  /**
   * Where locks belong to a session: a silent holder is replaced after this many ms, not after its
   * ttl. Set the same in `url`. `Infinity` where only the end of the connection ends a session.
   */
  sessionTimeout?: number;
}

const TTL = 2000;
const STORE_TIMEOUT = 2000;
/** Longer than `STORE_TIMEOUT`, and than waiters stay in a queue without a sign of life. */
const STALL = 3000;
const MINUTE = 60_000;

/** Matches a request about the key. The SQL stores send keys in hex. */
const naming = (key: string) => RegExp(`${key}|${Buffer.from(key).toString('hex')}`);

/** Crashes, pauses and network faults, played out between real processes on a real server. */
export function describeFaults<Server extends TestServer>(
  name: string,
  options: FaultSuiteOptions<Server>,
): void {
  const { fencing = true, queue = true, sessionTimeout } = options;
  const sessionsExpire = Number.isFinite(sessionTimeout);
  const lease = sessionsExpire ? sessionTimeout! : TTL;
  // Servers look for expired sessions only from time to time.
  const takeover = lease + (sessionsExpire ? 500 : 200);
  const stage = new Stage(lease);

  const acquire = (key: string) => stage.locks.acquire(key, { wait: '20s', ttl: LONG_TTL });
  const tokenOf = (lock: { token?: number }) => (fencing ? lock.token : undefined);
  const expectGrowth = (earlier?: number, later?: number) =>
    fencing ? expect(later).toBeGreaterThan(earlier!) : expect(later).toBeUndefined();
  const outcomeOf = (key: LockKey, options: AcquireOptions) =>
    stage.locks.withLock(key, () => 'ok', options).catch((error: LockError) => error.code);
  const waiting = (key: string, count: number) =>
    until(async () => !queue || (await stage.locks.inspect(key)).waiters.length >= count);
  const endSilentSession = async (app: AppProcess) => {
    if (sessionTimeout !== Infinity) return;
    await sleep(lease);
    app.proxy.cut();
  };

  /** Runs the scenario once for each reply of the step that it passes to `losingReply`. */
  async function forEachReply(
    scenario: (app: AppProcess, losingReply: LosingReply) => Promise<void>,
  ): Promise<void> {
    for (let skip = 0, isLost = true; isLost && skip < 5; skip++) {
      const app = await stage.app();
      isLost = false;
      await scenario(app, async (step, request) => {
        void app.proxy.dropNextReply({ request, skip }).then(() => (isLost = true));
        const result = await step();
        if (skip === 0) await until(() => isLost);
        app.proxy.heal();
        return result;
      });
    }
  }

  describe(`${name} under faults`, () => {
    beforeAll(async () => {
      const server = await options.start();
      await stage.open(server, options.url?.(server) ?? server.url, 2);
    }, 2 * MINUTE);
    afterEach(() => stage.heal());
    afterAll(() => stage.close());

    it('is excused only from what the store declares that it cannot do', async () => {
      expect((await storeFromUrl(stage.url)).capabilities).toMatchObject({
        fencing,
        fifo: queue,
        sessionBound: sessionTimeout !== undefined,
      });
    });

    it('tells a stopped and a blocked holder at once that others have had their keys', async () => {
      const folder = tempFolder('faults');
      const file = join(folder.path, 'resume');
      const apps = await stage.apps(2);
      const keys = [newKey(), newKey()];
      const calls = [
        apps[0]!.call('short', keys[0]!),
        apps[1]!.call('short', keys[1]!, { blockUntilFile: file }),
      ];
      const entries = await Promise.all(calls.map((call) => call.entered()));
      apps[0]!.freeze();
      try {
        await Promise.all(apps.map(endSilentSession));
        for (const [index, key] of keys.entries()) {
          const lock = await acquire(key);
          expectGrowth(entries[index]!.token, tokenOf(lock));
          await lock.release();
        }
      } finally {
        writeFileSync(file, '');
      }
      const endings = calls.map((call) => call.finish());
      apps[0]!.thaw();

      for (const [index, key] of keys.entries()) {
        expect(await endings[index]).toMatchObject({ outcome: 'LOCK_LOST', held: false });
        expect((await stage.locks.inspect(key)).holders).toEqual([]);
        await until(async () => (await apps[index]!.tryKey(key)) === 'ok');
      }
      folder.remove();
    });

    it('costs no lock and blames no store when a process stalls for less than the ttl', async () => {
      // The session that the other scenarios use is shorter than the stall.
      const url = sessionsExpire ? stage.server.url : stage.url;
      const [idle, busy, bursting] = await stage.apps(3, url);
      const folder = tempFolder('faults');
      const blockUntilFile = join(folder.path, 'resume');

      // An idle process can send a renewal before its work starts. A busy one batches it.
      const handOver = async (app: AppProcess, otherCallers: number) => {
        const key = newKey();
        const lock = await acquire(key);
        const call = app.call('long', key, { blockUntilFile, otherCallers });
        await waiting(key, 1);
        await lock.release();
        await call.entered();
        const intruder = await stage.locks.tryAcquire(key, { wait: STALL });
        await intruder?.release();
        return { call, intruded: intruder !== null };
      };
      const burst = bursting!.burst(Array.from({ length: 40 }, newKey), STALL);
      const holders = await Promise.all([handOver(idle!, 0), handOver(busy!, 64)]).finally(() =>
        writeFileSync(blockUntilFile, ''),
      );

      const endings = holders.map(async ({ call, intruded }) => ({
        intruded,
        ...(await call.finish()),
      }));
      const kept = { intruded: false, outcome: 'ok', held: true, aborted: false };
      expect(await Promise.all([...endings, burst])).toMatchObject([kept, kept, 'ok']);
      folder.remove();
    });

    it.each([20, '1h'] as const)(
      'keeps extend(%s) from the next holder that barges',
      async (length) => {
        const [key, ttl] = [newKey(), 20_000];
        const barge = <T>(work: (lock: LockHandle) => T) =>
          stage.locks.withLock(key, work, { fair: false, ttl, wait: '20s' });
        // Calls share a lease only where they find a queue.
        const lock = await acquire(key);
        const ahead = barge(() => {});
        await (queue ? waiting(key, 1) : sleep(100));
        // On a busy machine the short lease runs out, which must not harm the next holder either.
        const first = barge((lock) => lock.extend(length)).catch((error: LockError) => error.code);
        const second = barge(() => stage.locks.inspect(key));
        await lock.release();
        const [{ holders }] = await Promise.all([second, ahead]);

        expect([undefined, 'LOCK_LOST']).toContain(await first);
        expect(holders[0]!.timeLeft).toBeGreaterThan(sessionsExpire ? 20 : ttl / 2);
        expect(holders[0]!.timeLeft).toBeLessThanOrEqual(ttl);
      },
    );

    it("leaves the next holder's lock alone when an expired holder releases", async () => {
      const [app, key] = [await stage.app(), newKey()];
      const call = app.call('short', key);
      await call.entered();
      app.freeze();
      await endSilentSession(app);
      const lock = await acquire(key);
      app.thaw();

      expect((await call.finish()).outcome).toBe('LOCK_LOST');
      await stage.app();
      expect(await app.tryKey(key)).toBe('LOCK_BUSY');
      await lock.extend(LONG_TTL);
      expect(lock.held).toBe(true);
      await lock.release();
    });

    it('does not lock a caller out by its own acquire when a reply is lost', () =>
      forEachReply(async (app, losingReply) => {
        const key = newKey();
        const call = await losingReply(async () => {
          const started = app.call('once', key);
          await started.entered();
          return started;
        }, naming(key));
        expect(await stage.locks.tryAcquire(key)).toBeNull();
        expect((await call.finish()).outcome).toBe('ok');
        await stage.vacated(key);
      }));

    it('reports success when a reply to the release is lost', () =>
      forEachReply(async (app, losingReply) => {
        const key = newKey();
        const call = app.call('long', key);
        await call.entered();
        expect((await losingReply(() => call.finish())).outcome).toBe('ok');
        await stage.vacated(key);
      }));

    it('keeps a lock through a failed renewal, and renews later locks of that name', async () => {
      const [app, key] = [await stage.app(), newKey()];
      for (const renewalFails of [true, false]) {
        const call = app.call('short', key);
        const { at } = await call.entered();
        if (renewalFails) {
          await app.proxy.holdBack(undefined, 'requests').caught;
          app.proxy.refuse();
          await sleep(lease / 20);
          app.proxy.heal();
        }
        await sleep(at + takeover - now());
        // Where the connection is the session, the cut has freed the key, and the holder must know.
        const isLost = renewalFails && sessionTimeout === Infinity;
        if (!isLost) expect(await stage.locks.tryAcquire(key)).toBeNull();
        expect(await call.finish()).toMatchObject({
          outcome: isLost ? 'LOCK_LOST' : 'ok',
          held: !isLost,
          aborted: isLost,
        });
      }
    });

    it('ignores time zones, and wall clocks that differ or jump', () =>
      keepsLimit(takeover, async () => {
        const [first, second] = (await stage.apps(2)) as [AppProcess, AppProcess];
        const key = newKey();
        first.send({ type: 'skew', ms: -10 * MINUTE });
        second.send({ type: 'skew', ms: 10 * MINUTE });
        const holder = first.call('short', key);
        const entry = await holder.entered();
        const waiter = second.call('short', key);
        for (const minutes of [90, -90, 30]) {
          await sleep(takeover / 3);
          first.send({ type: 'skew', ms: minutes * MINUTE });
          second.send({ type: 'skew', ms: -minutes * MINUTE });
        }
        first.freeze();
        const frozenAt = now();
        await endSilentSession(first);

        const next = await waiter.entered();
        first.thaw();
        expect(next.at).toBeGreaterThan(frozenAt);
        expectGrowth(entry.token, next.token);
        expect((await waiter.finish()).outcome).toBe('ok');
        expect((await holder.finish()).outcome).toBe('LOCK_LOST');
        return next.at - frozenAt;
      }));

    it.each(['frozen', 'down'])('fails in time while the store is %s, then recovers', (state) =>
      keepsLimit(STORE_TIMEOUT + 200, async () => {
        const [app, key, heldKey] = [await stage.app(), newKey(), newKey()];
        const holder = app.call('long', heldKey);
        await holder.entered();
        const waiters = times(5, () => outcomeOf(heldKey, { wait: STORE_TIMEOUT + 2000 }));
        await waiting(heldKey, 5);
        if (state === 'frozen') stage.server.freeze();
        else await stage.server.kill();
        const { outcome, took, held } = await app.call('long', key).finish();
        const waitersOutcomes = await waiters;
        if (state === 'frozen') stage.server.thaw();
        else await stage.server.restart();

        expect({ outcome, held }).toEqual({ outcome: 'LOCK_STORE', held: undefined });
        expect(waitersOutcomes).toEqual(Array(5).fill('LOCK_STORE'));
        await Promise.all([stage.apps(2), stage.connected(), holder.finish()]);
        expect(app.exit).toBeUndefined();
        await stage.vacated(key);
        return took;
      }),
    );

    if (options.restartGrace) {
      it('does not count the grace period of a restart against a wait for several keys', async () => {
        const [app, free, taken] = [await stage.app(), newKey(), newKey()];
        const holder = app.call('long', taken);
        await holder.entered();
        await stage.server.restart({ keepData: false });
        await until(() => stage.locks.ping().then(() => true));

        const both = outcomeOf([free, taken], { wait: 1500 });
        await stage.connected();
        await sleep(100);
        expect((await holder.finish()).outcome).toBe('ok');
        expect(await both).toBe('ok');
      });
    }

    it('lets running work keep its lock through app.close(), then exits by itself', async () => {
      const [app, key] = [await stage.app(), newKey()];
      const call = app.call('long', key);
      await call.entered();
      app.send({ type: 'close' });
      await until(async () => (await app.tryKey(newKey())) === 'LOCK_STORE');

      expect(await stage.locks.tryAcquire(key, { wait: 300 })).toBeNull();
      expect(await call.finish()).toMatchObject({ outcome: 'ok', held: true, aborted: false });
      await until(() => app.exit !== undefined);
      expect(app.exit).toBe(0);
      await stage.vacated(key);
    });

    it(`replaces a killed holder within ${takeover} ms`, () =>
      keepsLimit(takeover, async () => {
        const [app, key] = [await stage.app(), newKey()];
        const { token } = await app.call('short', key).entered();
        await app.kill();
        const killedAt = now();
        const lock = await acquire(key);
        const delay = now() - killedAt;
        expectGrowth(token, tokenOf(lock));
        await lock.release();
        return delay;
      }));

    it('serves a live waiter soon after five killed ones', () =>
      keepsLimit(Math.max(3000, takeover), async () => {
        const [apps, key] = [await stage.apps(5), newKey()];
        const lock = await acquire(key);
        for (const app of apps) {
          const request = app.proxy.holdBack(naming(key), 'requests');
          app.call('long', key);
          await request.caught;
          request.release();
        }
        await waiting(key, 5);
        const next = acquire(key);
        await waiting(key, 6);
        await Promise.all(apps.map((app) => app.kill()));

        const releasedAt = now();
        await lock.release();
        const nextLock = await next;
        const delay = now() - releasedAt;
        await nextLock.release();
        return delay;
      }));
  });
}

type LosingReply = <T>(step: () => Promise<T>, request?: RegExp) => Promise<T>;
