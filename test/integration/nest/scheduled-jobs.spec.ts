import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Cron, Interval, ScheduleModule, SchedulerRegistry, Timeout } from '@nestjs/schedule';
import { currentLock, memoryStore, OncePerTick, WhileLeader } from 'nestjs-distributed-lock';
import { Child } from '../../support/child.js';
import { startRedis } from '../../support/servers/redis.js';
import { deferred, sleep, until } from '../../support/until.js';
import { faultyStore } from '../../unit/fixtures.js';
import { closeAfterTest, startContext } from './apps.js';
import { fireCron, startReplica } from './replicas.js';

it('runs each tick once, and has one leader, across a clean stop and a crash', async () => {
  const [period, ttl] = [1000, 4000];
  const redis = await startRedis();
  closeAfterTest({ close: () => redis.stop() });
  const reports = [];
  const of = (wanted) => reports.filter(({ type }) => type === wanted);
  const start = (skew) => {
    const child = new Child((report) => reports.push({ ...report, child }));
    closeAfterTest({ close: () => child.stop() });
    const settings = { url: redis.url, skew, period, ttl };
    return child.start('test/integration/nest/programs/replica.ts', settings);
  };
  const moreRuns = async (count) => {
    const [cron, interval] = [of('cron').length, of('interval').length];
    await until(() => of('cron').length >= cron + count && of('interval').length > interval);
  };

  // The first is the leader, and its clock is ahead, so it also runs the cron ticks.
  const ahead = await start(900);
  await until(() => of('leads').length === 1);
  const others = await Promise.all([start(0), start(-700)]);
  await moreRuns(2);
  process.kill(ahead.pid, 'SIGTERM');
  await until(() => ahead.exit);
  await moreRuns(1);
  const ticks = of('cron').map(({ tick }) => tick);
  const steady = ticks.sort().slice(-3);
  expect(steady).toEqual([0, 1, 2].map((step) => steady[0] + step));
  expect(of('cron').at(-1).child).not.toBe(ahead);

  await until(() => of('leads').length === 2);
  expect(of('leads')[1].at).toBeGreaterThanOrEqual(of('resigns')[0].at);
  await of('leads')[1].child.kill();
  await until(() => of('leads').length === 3);
  await moreRuns(1);

  expect(new Set(of('cron').map(({ tick }) => tick)).size).toBe(of('cron').length);
  const starts = of('interval').map(({ at }) => at);
  // Three replicas on their own would run it three times as often.
  expect(starts.length).toBeLessThanOrEqual(2 + (starts.at(-1) - starts[0]) / (0.9 * period));
  const runs = of('slow').sort((one, other) => one.from - other.from);
  expect(runs.length).toBeGreaterThan(1);
  runs.slice(1).forEach(({ from }, index) => expect(from).toBeGreaterThanOrEqual(runs[index].to));
  expect([ahead, ...others].map(({ stderr }) => stderr)).toEqual(['', '', '']);
});

describe('@OncePerTick', () => {
  const imports = [ScheduleModule.forRoot()];

  it.each([
    ['0 0 2 * * *', { timeZone: 'Asia/Tokyo' }, '2030-01-01T17:00:00Z', 86_400_000],
    ['0 0 2 * * *', { utcOffset: -150 }, '2030-01-01T04:30:00Z', 86_400_000],
    ['0 0 0 1 1 *', { timeZone: 'UTC' }, '2030-01-01T00:00:00Z', 365 * 86_400_000],
    ['*/10 * * * * *', {}, '2030-01-01T00:00:10Z', 10_000],
  ])('names a tick of %s %j alike, however late its timer', async (cronTime, zone, due, period) => {
    const store = memoryStore();
    const runs = [];
    const { app, locks } = await startReplica(runs, { store }, cronTime, zone);
    const time = Date.parse(due);
    for (const late of [0, 999, 1000, 9999, period]) await fireCron(app, time + late);
    expect(runs).toHaveLength(2);
    const keys = [];
    for await (const { key } of locks.list()) keys.push(key);
    expect(keys.sort()).toEqual([`job:tick:${time}`, `job:tick:${time + period}`]);
  });

  it('skips ticks during a run, on every replica, and counts them as skipped', async () => {
    const [store, done, runs, reasons] = [memoryStore(), deferred(), [], []];
    @Injectable()
    class Slow {
      @OncePerTick()
      @Cron('* * * * *', { name: 'job', disabled: true })
      async run() {
        runs.push(currentLock().key);
        await done.promise;
      }
    }
    const start = () => startContext({ imports, providers: [Slow] }, { store });
    const [one, other] = [await start(), await start()];
    other.locks.events.on('failed', (_call, _waited, reason) => reasons.push(reason));
    await fireCron(one.app, 60_000, { settle: false });
    await until(() => runs.length === 1);
    for (const time of [60_000, 120_000]) await fireCron(other.app, time, { settle: false });
    await other.app.get(Slow).run();
    await until(() => reasons.length === 3);
    done.resolve();
    await until(() => one.locks.engine.shutdown.isIdle);
    await fireCron(other.app, 180_000);
    expect(runs).toEqual(['Slow.run', 'Slow.run']);
    expect(reasons).toEqual(['skipped', 'skipped', 'skipped']);
  });

  it('runs whenever the app itself calls it', async () => {
    const runs = [];
    const { app, locks } = await startReplica(runs);
    await fireCron(app, 60_000);
    await app.get(SchedulerRegistry).getCronJob('job').fireOnTick();
    await until(() => locks.engine.shutdown.isIdle);
    await app.get('job').run();
    expect(runs).toHaveLength(3);
  });

  it('finishes a tick that it has begun to claim, and leaves later ones to others', async () => {
    const [store, runs] = [faultyStore(), []];
    const [closing, other] = [
      await startReplica(runs, { store }),
      await startReplica(runs, { store }),
    ];
    store.faults.acquire = (send) => sleep(20).then(send);
    const fired = fireCron(closing.app, 60_000);
    await closing.locks.drain();
    await fired;
    await fireCron(closing.app, 120_000);
    expect(runs).toEqual([closing.app]);
    await fireCron(other.app, 120_000);
    expect([runs, closing.lines]).toEqual([[closing.app, other.app], []]);
  });

  it('runs only the last of the ticks that a slow store has held up', async () => {
    const [store, answers, runs] = [faultyStore(), [deferred(), deferred()], []];
    const { app, lines } = await startReplica(runs, { store });
    const pending = [...answers];
    store.faults.acquire = (send) => pending.shift()?.promise.then(send) ?? send();
    const fired = [60_000, 120_000].map((time) => fireCron(app, time, { settle: false }));
    answers[0].resolve();
    await fired[0];
    expect(lines).toEqual([expect.stringContaining('Job.run dropped a tick')]);
    answers[1].resolve();
    await fired[1];
    await fireCron(app, 120_000);
    expect(runs).toHaveLength(1);
  });

  it("logs a tick that an outage costs, whatever the module's defaults", async () => {
    const [store, runs] = [faultyStore(), []];
    const namespace = () => undefined;
    const defaults = { onStoreDown: 'local', holdAtLeast: '1m', namespace };
    const { app, lines } = await startReplica(runs, { store, defaults });
    for (const time of [60_000, 120_000]) await fireCron(app, time);
    store.fail('acquire');
    await fireCron(app, 180_000);
    expect(runs).toHaveLength(2);
    expect(lines).toContainEqual(expect.stringMatching(/^Job.run missed a tick .* unavailable/));
  });

  it('marks a tick that falls due while its job is being made', async () => {
    const { app: other } = await startReplica([]);
    const { cronTime } = other.get(SchedulerRegistry).getCronJob('job');
    // The cron package then warns, and fires at once.
    const spies = [
      jest.spyOn(Object.getPrototypeOf(cronTime), 'getTimeout').mockReturnValueOnce(-1),
      jest.spyOn(console, 'warn').mockImplementation(),
    ];
    closeAfterTest({ close: () => spies.forEach((spy) => spy.mockRestore()) });
    let runs = 0;
    @Injectable()
    class Daily {
      @Cron('0 0 * * *')
      @OncePerTick()
      run() {
        runs++;
      }
    }
    const { locks } = await startContext({ imports, providers: [Daily] });
    await until(() => runs === 1);
    const marks = [];
    for await (const { key } of locks.list('Daily.run:tick:')) marks.push(key);
    expect(marks).toHaveLength(1);
  });

  it('does not take a late tick, fired right after the next, for a call of the app', async () => {
    const [store, runs] = [memoryStore(), []];
    const [first, late] = [
      await startReplica(runs, { store }),
      await startReplica(runs, { store }),
    ];
    for (const time of [60_000, 120_000]) await fireCron(first.app, time);
    const job = late.app.get(SchedulerRegistry).getCronJob('job');
    job.lastExecution = new Date(120_000);
    await Promise.all([job.fireOnTick(), job.fireOnTick()]);
    await late.app.close();
    expect(runs).toHaveLength(2);
  });

  it('goes on when its job is taken out of the registry and added again', async () => {
    let runs = 0;
    @Injectable()
    class Moved {
      @Cron('* * * * * *', { name: 'moved' })
      @OncePerTick()
      run() {
        runs++;
      }
    }
    const { app } = await startContext({ imports, providers: [Moved] });
    const registry = app.get(SchedulerRegistry);
    const job = registry.getCronJob('moved');
    registry.deleteCronJob('moved');
    registry.addCronJob('moved', job);
    job.start();
    await until(() => runs > 0);
    expect(runs).toBe(1);
  });

  it("runs every tick of a lone replica's interval, though the store is slow at times", async () => {
    const store = faultyStore();
    let [requests, runs, ticks] = [0, 0, 0];
    // Every other mark is granted late, and so outlasts the period.
    store.faults.acquire = (send, { key }) =>
      key.endsWith(':tick') && requests++ % 2 === 0 ? sleep(150).then(send) : send();
    @Injectable()
    class Often {
      @Interval('often', 800)
      @OncePerTick()
      run() {
        runs++;
      }
    }
    const { locks } = await startContext({ imports, providers: [Often] }, { store });
    locks.events.on('attempt', ({ label }) => label === 'Often.run:tick' && ticks++);
    await until(() => runs === 3);
    expect(ticks).toBe(3);
  });
});

describe('@WhileLeader', () => {
  it('campaigns once its lazy module has been loaded', async () => {
    const terms = [];
    @Injectable()
    class Relay {
      @WhileLeader()
      lead(lock) {
        terms.push(lock.key);
      }
    }
    @Module({ providers: [Relay] })
    class Lazy {}
    const { app, locks } = await startContext({});
    for (let loads = 0; loads < 2; loads++) await app.get(LazyModuleLoader).load(() => Lazy);
    await until(() => terms.length > 0);
    expect([terms, (await locks.inspect('Relay.lead')).waiters]).toEqual([['Relay.lead'], []]);
  });

  it('starts once the whole app has, and hands over at shutdown', async () => {
    const [store, log] = [memoryStore(), []];
    @Injectable()
    class Outbox {
      @Inject(EventEmitter2) events: EventEmitter2;
      isReady = false;

      async onApplicationBootstrap() {
        await sleep(30);
        this.isReady = true;
      }

      @WhileLeader({ key: 'outbox' })
      lead(lock) {
        this.events.emit('said', `leads ${lock.key}, ready ${this.isReady}`);
        lock.signal.addEventListener('abort', () => log.push('resigns'));
      }

      @OnEvent('said')
      note(text) {
        log.push(text);
      }
    }
    const metadata = { imports: [EventEmitterModule.forRoot()], providers: [Outbox] };
    const first = await startContext(metadata, { store });
    await until(() => log.length === 1);
    await startContext(metadata, { store });
    await first.app.close();
    await until(() => log.length === 3);
    expect(log).toEqual(['leads outbox, ready true', 'resigns', 'leads outbox, ready true']);
  });
});

describe('start-up names the cause when', () => {
  function job(...decorators) {
    class Job {
      run() {}
    }
    const descriptor = Object.getOwnPropertyDescriptor(Job.prototype, 'run');
    for (const decorate of decorators) decorate(Job.prototype, 'run', descriptor);
    Object.defineProperty(Job.prototype, 'run', descriptor);
    return Job;
  }
  const hourly = (options?) => job(Cron('0 * * * *'), OncePerTick(options));
  const twice = (provider) => {
    @Module({ providers: [provider] })
    class Other {}
    return { imports: [Other], providers: [provider] };
  };
  const only = (...providers) => ({ providers });

  it.each([
    [
      'two jobs have one key',
      () => only(hourly({ key: 'k' }), hourly({ key: 'k' })),
      /same key, "k"/,
    ],
    [
      'a leader has the key of a job',
      () => only(hourly(), job(WhileLeader())),
      /@WhileLeader on Job.run have the same key/,
    ],
    ['a job is provided twice', () => twice(hourly()), /Provide its class once/],
    [
      'there is no schedule',
      () => only(job(OncePerTick())),
      /@OncePerTick on Job.run: it needs @Cron or @Interval/,
    ],
    [
      'the schedule is a timeout',
      () => only(job(OncePerTick(), Timeout(5))),
      /needs @Cron or @Interval/,
    ],
    [
      'an option is unknown',
      () => only(hourly({ wait: 1 })),
      /@OncePerTick on Job.run: Unknown option "wait"/,
    ],
    [
      'the ttl is wrong',
      () => only(job(WhileLeader({ ttl: 'soon' }))),
      /@WhileLeader on Job.run: Option "ttl"/,
    ],
    ['the key is empty', () => only(hourly({ key: '' })), /Job.run: A lock key must be/],
    [
      "a job's store is unknown",
      () => only(hourly({ store: 'x' })),
      /@OncePerTick on Job.run: No lock store is named "x"/,
    ],
    [
      "a leader's store is unknown",
      () => only(job(WhileLeader({ store: 'x' }))),
      /@WhileLeader on Job.run: No lock store/,
    ],
    [
      'a leader is request-scoped',
      () => only({ provide: 'job', useClass: job(WhileLeader()), scope: Scope.REQUEST }),
      /must be a singleton/,
    ],
  ])('%s', async (_, describeApp, cause) => {
    const start = async () => {
      const { imports = [], providers } = describeApp();
      await startContext({ imports: [ScheduleModule.forRoot(), ...imports], providers });
    };
    await expect(start()).rejects.toThrow(cause);
  });
});
