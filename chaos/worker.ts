/** A process whose callers take locks without end, and record all that they see. */
import { setTimeout as sleep } from 'node:timers/promises';
import { LockError, LockStoreError } from 'nestjs-distributed-lock';
import { blockEventLoop, now } from '../test/support/clock.js';
import { joinParent } from '../test/support/join-parent.js';
import { until } from '../test/support/until.js';
import { recorder } from './history.js';
import { Random } from './random.js';
import { libraryLock, naiveLock, type TokenReader } from './subject.js';
import type { WorkerCommand, WorkerReport, WorkerSettings } from './worker-slot.js';
import { drawTask, type Task } from './workload.js';

const parent = joinParent<WorkerSettings, WorkerCommand, WorkerReport>();
const { name, url, naive, seed, callers, lease, prefix, historyFile } = parent.settings;
const record = recorder(historyFile);
const subject = naive ? naiveLock(url) : await libraryLock(url);

let calls = 0;
let unreportedGrants = 0;
let pendingBlock = 0;
let isStopping = false;

async function perform(task: Task): Promise<void> {
  const id = `${name}#${calls++}`;
  const { kind, keys, hold, cancelAfter } = task;
  const { mode = 'write', permits = 1 } = task.options;
  const signal = cancelAfter === undefined ? undefined : AbortSignal.timeout(cancelAfter);
  let left: number | undefined;
  let detail: string | undefined;

  const work = async (tokenOf: TokenReader) => {
    record({ type: 'enter', id, at: now() });
    unreportedGrants++;
    // Read after the time of entry, so that this time lies within the lease of every writer.
    const tokens = keys.map((key) => ({ key, token: tokenOf(key) }));
    const write = () => {
      for (const { key, token } of tokens) {
        if (token !== undefined) record({ type: 'write', id, key, token });
      }
    };
    write();
    if (pendingBlock > 0 && kind === 'hot') {
      record({ type: 'fault', fault: 'block', at: now(), ms: pendingBlock, pid: process.pid });
      blockEventLoop(pendingBlock);
      pendingBlock = 0;
      parent.report({ type: 'blocked' });
    }
    if (hold > 0) await sleep(hold);
    // With no look at the lock: only the token protects the resource from this write.
    write();
    left = now();
  };

  record({ type: 'call', id, pid: process.pid, kind, keys, mode, permits });
  const outcome = await subject.run(task, work, signal).then(
    () => 'ok',
    (error: unknown) => {
      if (error instanceof LockStoreError) detail = error.message;
      if (error instanceof LockError) return error.code;
      return signal?.aborted && error === signal.reason ? 'cancelled' : String(error);
    },
  );
  record({ type: 'settle', id, outcome, left, detail });
  // An open breaker fails calls at once, and they would crowd out all else in the history.
  if (outcome === 'LOCK_STORE') await sleep(100);
}

async function caller(index: number): Promise<void> {
  const random = new Random(seed, `${name}/caller${index}`);
  while (!isStopping) {
    await perform(drawTask(random, subject.kinds, prefix, lease));
    await sleep(random.between(1, 15));
  }
}

await until(() => subject.ping(), { timeout: 45_000, interval: 100 });
const running = Promise.all(Array.from({ length: callers }, (_, index) => caller(index)));

setInterval(() => {
  parent.report({ type: 'progress', grants: unreportedGrants });
  unreportedGrants = 0;
}, 250).unref();

parent.obey((command) => {
  if (command.type === 'block') pendingBlock = command.ms;
  if (command.type === 'stop') {
    isStopping = true;
    void running.then(() => parent.report({ type: 'idle' }));
  }
  if (command.type === 'close') void subject.close().then(parent.leave);
});
