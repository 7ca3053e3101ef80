/** A process whose callers take locks without end, and record all that they see. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { blockEventLoop, now } from '../test/support/clock.js';
import { joinParent } from '../test/support/join-parent.js';
import { until } from '../test/support/until.js';
import { outcomeOf, recorder } from './history.js';
import { recordOverload } from './overload.js';
import { Random } from './random.js';
import { libraryLock, naiveLock, type Granted } from './subject.js';
import type { WorkerCommand, WorkerReport, WorkerSettings } from './worker-slot.js';
import { drawKind, drawTask, type Task } from './workload.js';

const parent = joinParent<WorkerSettings, WorkerCommand, WorkerReport>();
const { name, url, naive, seed, callers, historyFile } = parent.settings;
const record = recorder(historyFile);
const { pid } = process;
const subject = naive ? naiveLock(url) : await libraryLock(url);

const outsideLocks = AsyncLocalStorage.snapshot();
const extraCalls: Promise<void>[] = [];
let calls = 0;
let unreportedGrants = 0;
let pendingBlock = 0;
let isStopping = false;

/** Stalls the event loop, with requests that were made in the same tick still unsent. */
function block(): void {
  const ms = pendingBlock;
  pendingBlock = 0;
  const random = new Random(seed, `${name}/block${calls}`);
  for (let count = 0; count < 8 && !naive; count++) {
    const task = drawTask(random, 'cool', parent.settings);
    extraCalls.push(outsideLocks(() => perform(task)));
  }
  const impact = { effects: ['stall' as const], pid, mainThreadOnly: true };
  record({ type: 'fault', fault: 'block', at: now(), ms, ...impact });
  overload.without(() => blockEventLoop(ms));
  parent.report({ type: 'blocked' });
}

async function perform(
  task: Task,
  outer?: { id: string; keys: string[] },
  at = now(),
): Promise<void> {
  const id = `${name}#${calls++}`;
  const { kind, keys, reads, hold, cancelAfter, inner, transfers } = task;
  const { permits, weight, ttl, wait, reentrant, lazyRelease = 0, renew } = task.options;
  const signal = cancelAfter === undefined ? undefined : AbortSignal.timeout(cancelAfter);
  let left: number | undefined;

  const work = async (lock: Granted) => {
    record({ type: 'enter', id, at: now() });
    unreportedGrants++;
    // Read after the time of entry, so that this time lies within the lease of every writer.
    const ownKeys = keys.filter((key) => !outer?.keys.includes(key));
    const tokens = ownKeys.map((key) => ({ key, token: lock.tokenOf(key) }));
    const write = () => {
      for (const { key, token } of tokens) {
        if (token !== undefined) record({ type: 'write', id, key, token });
      }
    };
    write();
    // The worst moment for a stall: the lease is at its newest, and others want the key.
    if (pendingBlock > 0 && (kind === 'hot' || kind === 'thread') && lock.handedOver) {
      block();
      // A look at the lock must not take a renewal that is still unread for a loss.
      lock.tokenOf(keys[0]!);
    }
    if (hold > 0) await sleep(hold);
    if (inner) await perform(inner, { id, keys });
    // With no look at the lock: only the token protects the resource from this write.
    write();
    record({ type: 'leave', id, at: (left = now()) });
  };

  record({
    ...{ type: 'call', id, pid, at, kind, keys, reads, permits, weight, ttl, wait, reentrant },
    within: outer && [outer.id],
    linger: transfers ? ttl : Number(lazyRelease) || undefined,
    renewsInThread: renew === 'thread' || undefined,
    unattended: task.ticket !== undefined || undefined,
  });
  try {
    const ticket = await subject.run(task, work, signal);
    record({ type: 'settle', id, at: now(), outcome: 'ok' });
    if (ticket)
      await perform({ ...task, kind: 'adopt', transfers: false, ticket }, undefined, left);
  } catch (error) {
    const isCancelled = signal?.aborted && error === signal.reason;
    const outcome = isCancelled ? 'cancelled' : outcomeOf(error);
    // A transfer may fail after the work has run.
    const isVoid = outcome === 'LOCK_STORE' && transfers && left !== undefined;
    const detail = outcome === 'LOCK_BUSY' || isCancelled ? undefined : String(error);
    record({ type: 'settle', id, at: now(), outcome: isVoid ? 'ended' : outcome, detail });
    // An open breaker fails calls at once, and they would crowd out all else in the history.
    if (outcome === 'LOCK_STORE') await sleep(100);
  }
}

async function caller(index: number): Promise<void> {
  const random = new Random(seed, `${name}/caller${index}`);
  while (!isStopping) {
    await perform(drawTask(random, drawKind(random, subject.kinds), parent.settings));
    await sleep(random.between(1, 15));
  }
}

await until(() => subject.ping(), { timeout: 45_000, interval: 100 });
const overload = recordOverload(record, { effects: ['stall'], pid }, 75);
const running = Promise.all(Array.from({ length: callers }, (_, index) => caller(index)));

setInterval(() => {
  parent.report({ type: 'progress', grants: unreportedGrants });
  unreportedGrants = 0;
}, 250).unref();

parent.obey((command) => {
  if (command.type === 'block') pendingBlock = command.ms;
  if (command.type === 'stop') {
    isStopping = true;
    void running.then(() => Promise.all(extraCalls)).then(() => parent.report({ type: 'idle' }));
  }
  if (command.type === 'close') void subject.close().then(parent.leave);
});
