import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import {
  createLockService,
  LockBusyError,
  type LockHandle,
  LockStoreError,
} from 'nestjs-distributed-lock';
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
  /** Resolves the ticket of a task that transfers its lock. */
  run(
    task: Task,
    work: (lock: Granted) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<string | void>;
  ping(): Promise<unknown>;
  close(): Promise<void>;
}

export async function libraryLock(url: string): Promise<Subject> {
  const store = await storeFromUrl(url);
  const locks = createLockService({ store, logger: false });
  const woken = new Set<string | undefined>();
  locks.events.on('wakeup', ({ keys }) => woken.add(keys[0]));

  const run: Subject['run'] = async (task, work, signal) => {
    const { reads = [], options, ticket } = task;
    const start = (lock: LockHandle) => {
      const fences = (key: string) =>
        store.capabilities.fencing && !reads.includes(key) && !options.permits;
      return work({
        tokenOf: (key) => (lock.held && fences(key) ? lock.tokens[key] : undefined),
        handedOver: woken.delete(lock.key) || !store.capabilities.fifo,
      });
    };
    const keys = task.keys.map((key) => {
      const name = options.namespace ? key.slice(options.namespace.length + 1) : key;
      return reads.includes(key) ? ({ key: name, mode: 'read' } as const) : name;
    });
    const withLock = <T>(body: (lock: LockHandle) => T) =>
      locks.withLock(keys, body, { ...options, signal });

    if (ticket !== undefined) {
      const lock = await locks.adopt(ticket, { ttl: options.ttl });
      await start(lock);
      return lock.release();
    }
    if (task.transfers)
      return withLock((lock) => start(lock).then(() => lock.transfer({ ttl: options.ttl })));
    if (!task.scoped) return withLock(start);
    return locks.scope(async () => {
      let running: Promise<void> | undefined;
      await withLock((lock) => void (running = start(lock))).finally(() => running);
    });
  };
  return {
    kinds: kindsFor(store),
    run,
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
