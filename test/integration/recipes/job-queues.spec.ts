import { Queue } from 'bullmq';
import { createLockService } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { HOST } from '../../support/ports.js';
import { startRedis } from '../../support/servers/redis.js';
import { until } from '../../support/until.js';
import { examplesOf } from './examples.js';

const { startPayoutWorker } = examplesOf('job-queues.md');

let redis, connection, locks, queue, worker;

const reaches = (job, state) => until(async () => (await job.getState()) === state);

beforeAll(async () => {
  redis = await startRedis();
  connection = { host: HOST, port: redis.port };
  locks = createLockService({ store: redisStore(redis.url), logger: false });
  queue = new Queue('payouts', { connection });
});

afterEach(() => worker.close());

afterAll(async () => {
  await Promise.all([queue.close(), locks.close()]);
  await redis.stop();
});

it('hands a busy job back, serves others, and runs it once after a restart', async () => {
  const paid = [];
  const payOut = async ({ accountId }) => void paid.push(accountId);
  const reasons = new Set();
  locks.events.on('failed', (_call, _waited, reason) => reasons.add(reason));
  const lock = await locks.acquire('account:busy');
  const busy = await queue.add('payout', { accountId: 'busy' }, { attempts: 1 });
  const free = await queue.add('payout', { accountId: 'free' });

  // Started by the holder, whose lock the jobs must not inherit.
  worker = await lock.run(() => startPayoutWorker(locks, connection, payOut));
  await reaches(free, 'completed');
  await until(async () => (await queue.getJob(busy.id)).attemptsStarted >= 2);
  await worker.close();
  expect(paid).toEqual(['free']);
  expect((await queue.getJob(busy.id)).attemptsMade).toBe(0);
  // The alerts on the success rate leave this reason out.
  expect([...reasons]).toEqual(['skipped']);

  await lock.release();
  worker = startPayoutWorker(locks, connection, payOut);
  await reaches(busy, 'completed');
  expect(paid).toEqual(['free', 'busy']);
});

it('fails a job whose half-done work finds another lock busy', async () => {
  const lock = await locks.acquire('ledger');
  const payOut = jest.fn(() => locks.withLock('ledger', () => {}, { wait: 0 }));
  worker = startPayoutWorker(locks, connection, payOut);
  await reaches(await queue.add('payout', { accountId: 'nested' }), 'failed');
  expect(payOut).toHaveBeenCalledTimes(1);
  await lock.release();
});
