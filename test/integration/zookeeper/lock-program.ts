/** Takes locks when its parent, a `LockProcess`, says so. It also runs on the released source. */
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLockService, type LockHandle, type LockOptions } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';

const locks = createLockService({
  store: await storeFromUrl(process.argv[2]!),
  logger: false,
  storeTimeout: '20s',
  defaults: { wait: '30s' },
});
const held: LockHandle[] = [];

const commands = {
  async acquire(keys: string[], options: LockOptions = {}) {
    held.push(...(await Promise.all(keys.map((key) => locks.acquire(key, options)))));
  },
  async release() {
    await Promise.all(held.splice(0).map((lock) => lock.release()));
  },
  inspect: (key: string) => locks.inspect(key),
  /** Increments that are lost unless the lock keeps everyone else out. */
  async count(key: string, file: string, callers: number) {
    const increment = async () => {
      const value = Number(readFileSync(file, 'utf8'));
      await sleep(1);
      writeFileSync(file, String(value + 1));
    };
    await Promise.all(Array.from({ length: callers }, () => locks.withLock(key, increment)));
  },
};

export type Commands = typeof commands;

process.on('message', ([id, name, args]: [number, keyof Commands, never[]]) => {
  (commands[name] as (...args: never[]) => Promise<unknown>)(...args).then(
    (value) => process.send!({ id, value }),
    ({ code, message }) => process.send!({ id, error: { code, message } }),
  );
});
process.send!({});
