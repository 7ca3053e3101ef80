import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createLockService, LockBusyError, LockStoreError } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { kindsFor, type Task } from './workload.js';

/** What the work knows of its lock. */
export interface Granted {
  /** The key's fencing token while the lock is held, where there is one. */
  tokenOf(key: string): number | undefined;
  /** It did not find the key free. */
  handedOver: boolean;
}

/** The lock under test. */
export interface Subject {
  readonly kinds: string[];
  run(task: Task, work: (lock: Granted) => Promise<void>, signal?: AbortSignal): Promise<void>;
  ping(): Promise<unknown>;
  close(): Promise<void>;
}

export async function libraryLock(url: string): Promise<Subject> {
  const store = await storeFromUrl(url);
  const locks = createLockService({ store, logger: false });
  const woken = new Set<string | undefined>();
  locks.events.on('wakeup', ({ keys }) => woken.add(keys[0]));
  return {
    kinds: kindsFor(store.capabilities),
    run: ({ keys, options, reenters }, work, signal) =>
      locks.withLock(
        keys,
        (lock) => {
          const fences = store.capabilities.fencing && options.mode !== 'read' && !options.permits;
          const tokenOf = (key: string) => (lock.held && fences ? lock.tokens[key] : undefined);
          const handedOver = woken.delete(lock.key) || !store.capabilities.fifo;
          const enter = () => work({ tokenOf, handedOver });
          return reenters ? locks.withLock(keys, enter) : enter();
        },
        { ...options, signal },
      ),
    ping: () => locks.withLock(`chaos:ping:${randomUUID()}`, () => true),
    close: () => locks.close(),
  };
}

/** SET NX and DEL, as tutorials have it. It is here to show that the checker can fail. */
export function naiveLock(url: string): Subject {
  const redis = new Redis(url).on('error', () => {});
  const fail = (cause: Error): never => {
    throw new LockStoreError('Redis failed', undefined, cause);
  };
  return {
    kinds: ['hot'],
    async run({ keys: [key], options: { ttl, wait } }, work) {
      const deadline = performance.now() + wait;
      while (!(await redis.set(key!, 'locked', 'PX', ttl, 'NX').catch(fail))) {
        if (performance.now() > deadline) throw new LockBusyError('Busy');
        await sleep(10);
      }
      await work({ tokenOf: () => undefined, handedOver: true });
      await redis.del(key!).catch(() => {});
    },
    ping: () => redis.ping(),
    close: () => Promise.resolve(redis.disconnect()),
  };
}
