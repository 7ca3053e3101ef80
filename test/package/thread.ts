// Holds a lock through a stall of twice its ttl. With "bundled", it expects the refusal instead.
import { deepStrictEqual, rejects } from 'node:assert';
import { createLockService } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';

const TTL = 1500;

async function main() {
  const prefix = `thread${process.pid}:`;
  const store = redisStore(process.env.REDIS_URL as string, { prefix, restartGrace: 0 });
  const locks = createLockService({ store, storeTimeout: '20s' });
  const stalled = locks.withLock(
    'report',
    async (lock) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2 * TTL);
      const held = lock.held;
      return { held, holders: (await locks.inspect('report')).holders.length };
    },
    { ttl: TTL, renew: 'thread' },
  );
  if (process.argv.includes('bundled')) {
    const remedy = /mark nestjs-distributed-lock and its driver as external/;
    await rejects(stalled, { code: 'LOCK_USAGE', message: remedy });
  } else {
    deepStrictEqual(await stalled, { held: true, holders: 1 });
  }
  await locks.close();
  console.log('done');
}

void main();
