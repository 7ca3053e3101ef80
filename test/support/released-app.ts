// Takes locks on command. It is bundled with release 0.1.0, whose API it keeps to.
import { createLockService } from 'nestjs-distributed-lock';
import type { LockHandle } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { redlockStore } from 'nestjs-distributed-lock/redlock';
import { joinParent } from './join-parent.js';

export interface Command {
  id: number;
  action: 'acquire' | 'release';
  key: string;
  options?: object;
}

export interface Report {
  id: number;
  token?: number;
  error?: string;
}

const parent = joinParent<{ servers: string | string[] }, Command, Report>();
const { servers } = parent.settings;
const store = Array.isArray(servers) ? redlockStore(servers) : redisStore(servers);
const locks = createLockService({ store, logger: false, breaker: false, storeTimeout: 6000 });
const handles = new Map<string, LockHandle>();

async function perform({ action, key, options }: Command): Promise<number | undefined> {
  if (action === 'release') return void (await handles.get(key)!.release());
  const handle = await locks.acquire(key, options);
  handles.set(key, handle);
  return store.capabilities.fencing ? handle.token : undefined;
}

await locks.ping();
parent.obey((command) => {
  perform(command).then(
    (token) => parent.report({ id: command.id, token }),
    (error: Error) => parent.report({ id: command.id, error: error.message }),
  );
});
