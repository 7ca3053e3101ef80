/** A Nest application that takes locks when its parent, an `AppProcess`, says so. */
import 'reflect-metadata';
import { existsSync } from 'node:fs';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { currentLock, DistributedLock, LockError, LockModule } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { blockEventLoop, now } from '../clock.js';
import { joinParent } from '../join-parent.js';
import { times } from '../servers/server.js';
import { deferred, sleep } from '../until.js';
import type { AppCommand, AppReport, AppSettings } from './app-process.js';

const parent = joinParent<AppSettings, AppCommand, AppReport>();
const { url, ttl, longTtl } = parent.settings;
const store = await storeFromUrl(url);

let skew = 0;
const RealDate = Date;
const skewedNow = () => RealDate.now() + skew;
globalThis.Date = new Proxy(RealDate, {
  construct: (_, args) => Reflect.construct(RealDate, args.length > 0 ? args : [skewedNow()]),
  get: (_, name) => (name === 'now' ? skewedNow : Reflect.get(RealDate, name)),
});

interface Job {
  id: number;
  finished: ReturnType<typeof deferred<void>>;
  blockUntilFile?: string;
  held?: boolean;
  aborted?: boolean;
}

@Injectable()
class Jobs {
  @DistributedLock({ key: '{key}', ttl, wait: '30s' })
  short(key: string, job: Job) {
    return this.work(job);
  }

  @DistributedLock({ key: '{key}', ttl: longTtl, wait: '30s' })
  long(key: string, job: Job) {
    return this.work(job);
  }

  @DistributedLock({ key: '{key}', ttl: longTtl, wait: 0 })
  once(key: string, job: Job) {
    return this.work(job);
  }

  @DistributedLock({ key: '{key}' })
  async touch(key: string) {}

  private async work(job: Job) {
    const lock = currentLock();
    const token = store.capabilities.fencing ? lock.token : undefined;
    parent.report({ type: 'entered', id: job.id, at: now(), token });
    if (job.blockUntilFile) while (!existsSync(job.blockUntilFile)) blockEventLoop(20);
    else await job.finished.promise;
    job.held = lock.held;
    job.aborted = lock.signal.aborted;
    if (job.blockUntilFile) await this.touch(lock.key);
  }
}

@Module({ imports: [LockModule.forRoot({ store })], providers: [Jobs] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error', 'fatal'] });
const jobs = new Map<number, Job>();

const outcomeOf = (call: Promise<unknown>) =>
  call.then(
    () => 'ok',
    (error) => (error instanceof LockError ? error.code : String(error)),
  );
const touch = (key: string) => outcomeOf(app.get(Jobs).touch(key));

async function run(command: AppCommand & { type: 'run' }) {
  const { id, key, method, blockUntilFile, otherCallers = 0 } = command;
  const job: Job = { id, finished: deferred(), blockUntilFile };
  jobs.set(id, job);
  const others = times(otherCallers, async (index) => {
    while (jobs.has(id)) if ((await touch(`${key}other${index}`)) !== 'ok') await sleep(10);
  });
  const startedAt = now();
  const outcome = await outcomeOf(app.get(Jobs)[method](key, job));
  const took = now() - startedAt;
  jobs.delete(id);
  await others;
  parent.report({ type: 'settled', id, outcome, held: job.held, aborted: job.aborted, took });
}

async function burst({ id, keys, blockFor }: AppCommand & { type: 'burst' }) {
  const startedAt = now();
  const calls = keys.map(touch);
  blockEventLoop(blockFor);
  const outcome = [...new Set(await Promise.all(calls))].join();
  parent.report({ type: 'settled', id, outcome, took: now() - startedAt });
}

parent.obey((command) => {
  if (command.type === 'run') void run(command);
  if (command.type === 'burst') void burst(command);
  if (command.type === 'finish') jobs.get(command.id)?.finished.resolve();
  if (command.type === 'skew') skew = command.ms;
  if (command.type === 'close') void app.close().then(parent.leave);
});
