import { BullModule, getQueueToken, Process, Processor } from '@nestjs/bull';
import { DistributedLock } from 'nestjs-distributed-lock';
import { HOST } from '../../support/ports.js';
import { startRedis } from '../../support/servers/redis.js';
import { sleep } from '../../support/until.js';
import { startContext } from './apps.js';

let redis;
beforeAll(async () => void (redis = await startRedis()));
afterAll(() => redis.stop());

async function start(name: string, providers = []) {
  const imports = [BullModule.registerQueue({ name, redis: { host: HOST, port: redis.port } })];
  const { app, locks } = await startContext({ imports, providers });
  return { locks, queue: app.get(getQueueToken(name)) };
}

it('stops taking jobs before locks are refused', async () => {
  let paid = 0;
  @Processor('backlog')
  class Payouts {
    @Process({ concurrency: 5 })
    @DistributedLock({ key: 'ledger', wait: '30s' })
    async pay() {
      await sleep(10);
      paid++;
    }
  }
  const { locks, queue } = await start('backlog', [Payouts]);
  await queue.addBulk(Array.from({ length: 200 }, () => ({ data: {} })));
  // By then Bull has fetched the next job, which a pause would leave active.
  await new Promise((drained) => queue.once('completed', () => drained(locks.drain())));
  const counts = await queue.getJobCounts();
  expect(counts).toMatchObject({ failed: 0, active: 0, completed: paid, waiting: 200 - paid });
  expect(paid).toBeLessThan(200);
});

it('lets a holder add a job while the app drains', async () => {
  const { locks, queue } = await start('receipts');
  await queue.add({});
  let drained;
  await locks.withLock('ledger', async () => {
    drained = locks.drain();
    await sleep(50);
    await queue.add({});
  });
  await drained;
  expect(await queue.getWaitingCount()).toBe(2);
});

it('makes a job a new owner when a holder has started the worker', async () => {
  const { locks, queue } = await start('owner');
  const outcome = await locks.withLock('ledger', async () => {
    void queue.process(() =>
      locks.withLock('ledger', () => 'entered', { wait: 0, onBusy: () => 'busy' }),
    );
    return (await queue.add({})).finished();
  });
  expect(outcome).toBe('busy');
});
