import { Injectable } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import {
  createLockService,
  DistributedLock,
  LockBusyError,
  LockLostError,
  LockModule,
  LockService,
  memoryStore,
} from 'nestjs-distributed-lock';
import { LockTracingModule, traceLocks } from 'nestjs-distributed-lock/tracing';
import { sleep, until } from '../support/until.js';

const { ERROR, UNSET } = SpanStatusCode;
const exporter = new InMemorySpanExporter();
const tracer = trace.getTracer('test');

const inSpan = (name: string, work: () => unknown = () => {}) =>
  tracer.startActiveSpan(name, async (span) => {
    try {
      return await work();
    } finally {
      span.end();
    }
  });

const spans = (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name);

/** The path from the root to each finished span. */
function paths(): string[] {
  const all = exporter.getFinishedSpans();
  const pathOf = ({ name, parentSpanContext }) => {
    const parent = all.find((span) => span.spanContext().spanId === parentSpanContext?.spanId);
    return parent ? `${pathOf(parent)} > ${name}` : name;
  };
  return all.map(pathOf).sort();
}

@Injectable()
class Orders {
  @DistributedLock({ key: 'order:{id}' })
  async process(id: string) {
    await sleep(1);
    await this.save(id);
  }

  @DistributedLock({ key: 'order:{id}' })
  async save(id: string) {
    await inSpan('save');
  }
}

describe('tracing', () => {
  const store = memoryStore();
  let app: TestingModule;
  let locks: LockService;
  let untraced: LockService;

  beforeAll(() => {
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  });

  beforeEach(async () => {
    exporter.reset();
    untraced = createLockService({ store, logger: false });
    app = await Test.createTestingModule({
      imports: [LockTracingModule, LockModule.forRoot({ store, logger: false })],
      providers: [Orders],
    }).compile();
    locks = (await app.init()).get(LockService);
  });

  afterEach(() => Promise.all([app.close(), untraced.close()]));

  afterAll(() => [trace, context].forEach((api) => api.disable()));

  it('makes the hold the parent of the work, also after a wait, and ignores re-entry', async () => {
    const orders = app.get(Orders);
    await Promise.all(['a', 'b'].map((name) => inSpan(name, () => orders.process('42'))));

    expect(paths()).toEqual(
      ['a', 'b'].flatMap((name) => [
        name,
        `${name} > lock.hold`,
        `${name} > lock.hold > save`,
        `${name} > lock.wait`,
      ]),
    );
  });

  it('records the masked key only', async () => {
    await locks.withLock('user:alice@example.com', () => {}, { mode: 'read' });

    const common = { 'lock.key': 'user:{id}', 'lock.store': 'default', 'lock.mode': 'read' };
    expect(exporter.getFinishedSpans().map(({ attributes }) => attributes)).toEqual([
      { ...common, 'lock.outcome': 'acquired' },
      common,
    ]);
  });

  it('ends the hold of a handle at its release, and is its parent only inside run', async () => {
    await inSpan('request', async () => {
      const handle = await locks.acquire('job');
      await inSpan('outside');
      await handle.run(() => inSpan('inside'));
      expect(spans('lock.hold')).toEqual([]);
      await handle.release();
    });

    expect(paths()).toEqual([
      'request',
      'request > lock.hold',
      'request > lock.hold > inside',
      'request > lock.wait',
      'request > outside',
    ]);
  });

  it('marks a timeout as an error, with its retries, but not a skip', async () => {
    const other = await untraced.acquire('job');
    await expect(
      locks.withLock('job', () => {}, { wait: 0, retry: { attempts: 2, delay: 1 } }),
    ).rejects.toThrow(LockBusyError);
    await locks.withLock('job', () => {}, { wait: 0, onBusy: 'skip' });
    await other.release();

    expect(paths()).toEqual(['lock.wait', 'lock.wait']);
    expect(spans('lock.wait')).toMatchObject([
      {
        attributes: { 'lock.outcome': 'timeout' },
        status: { code: ERROR },
        events: [{ name: 'retry' }, { name: 'retry' }],
      },
      { attributes: { 'lock.outcome': 'skipped' }, status: { code: UNSET } },
    ]);
  });

  it("passes the work's own error on, and does not blame the lock", async () => {
    const error = new Error('declined');
    await expect(locks.withLock('job', () => Promise.reject(error))).rejects.toBe(error);
    expect(spans('lock.hold')).toMatchObject([{ status: { code: UNSET } }]);
  });

  it('marks a hold that is lost during the work', async () => {
    const work = async ({ signal }) => {
      await locks.forceRelease('job');
      await until(() => signal.aborted);
    };
    await expect(locks.withLock('job', work)).rejects.toThrow(LockLostError);

    expect(spans('lock.hold')).toMatchObject([{ status: { code: ERROR, message: 'lost' } }]);
    expect(paths()).toContain('lock.hold > lock.lost');
  });

  it('shows a loss that only the release reveals', async () => {
    const silent = {
      ...store,
      connect: (given) => store.connect({ ...given, listener: { ...given.listener, lost() {} } }),
    };
    const standalone = createLockService({ store: silent, logger: false });
    traceLocks(standalone);
    const call = standalone.withLock('job', () => untraced.forceRelease('job'));
    await expect(call).rejects.toThrow(LockLostError);
    await standalone.close();

    expect(paths()).toEqual(['lock.hold', 'lock.hold > lock.lost', 'lock.wait']);
    expect(spans('lock.lost')).toMatchObject([{ status: { code: ERROR } }]);
  });

  it('marks a degraded hold', async () => {
    const fail = () => Promise.reject(new Error('down'));
    const connection = { acquire: fail, release: fail, ping: fail, close: async () => {} };
    const down = createLockService({
      store: { ...store, connect: () => connection },
      logger: false,
    });
    traceLocks(down);
    await down.withLock('job', () => {}, { onStoreDown: 'local' });
    await down.close();

    expect(spans('lock.hold')[0].attributes['lock.degraded']).toBe(true);
  });

  it("leaves a leader's work in traces of its own", async () => {
    const election = locks.elect('mailer', () => inSpan('send'));
    await until(() => spans('send').length);
    await election.stop();

    expect(paths()).toEqual(['send']);
  });
});
