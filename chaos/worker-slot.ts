import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Plugin } from 'esbuild';
import { Child } from '../test/support/child.js';
import { now } from '../test/support/clock.js';
import { compiledLib } from '../test/support/compiled.js';
import { sleep, until } from '../test/support/until.js';
import { WORKER_FAULTS, type WorkerFault } from './faults/worker-faults.js';
import type { Recorder } from './history.js';

export interface WorkerSettings {
  name: string;
  url: string;
  naive: boolean;
  seed: number;
  callers: number;
  lease: number;
  scale: number;
  prefix: string;
  historyFile: string;
}

export type WorkerCommand = { type: 'block'; ms: number } | { type: 'stop' } | { type: 'close' };
export type WorkerReport =
  { type: 'progress'; grants: number } | { type: 'blocked' } | { type: 'idle' };

/** A worker thread cannot start from a bundle, so this points the library at separate files. */
const threadFiles: Plugin = {
  name: 'thread-files',
  setup: (bundler) =>
    bundler.onLoad({ filter: /lib.core.location\.ts$/ }, async () => {
      const url = pathToFileURL(join(await compiledLib(), 'core/location.js'));
      return { contents: `export const moduleUrl = ${JSON.stringify(url)};` };
    }),
};

/** Keeps one worker process running, and inflicts faults on it. */
export class WorkerSlot {
  grants = 0;
  faults = 0;
  #worker!: Child<WorkerCommand, WorkerReport>;
  #generation = 0;
  #isIdle = false;

  constructor(
    private readonly settings: WorkerSettings,
    private readonly record: Recorder,
  ) {}

  async start(): Promise<void> {
    this.#worker = new Child((report) => {
      if (report.type === 'progress') this.grants += report.grants;
      else if (report.type === 'blocked') this.faults++;
      else this.#isIdle = true;
    });
    const name = `${this.settings.name}.${this.#generation++}`;
    await this.#worker.start('chaos/worker.ts', { ...this.settings, name }, {}, [threadFiles]);
  }

  /** Resolves when the fault is over. It counts only if it really happened. */
  async inflict({ fault, ms }: WorkerFault): Promise<void> {
    const worker = this.#worker;
    const { proxy, pid } = worker;
    const at = now();
    const note = () => {
      this.faults++;
      const effects = [WORKER_FAULTS[fault]];
      this.record({ type: 'fault', fault, effects, at, ms: Math.round(now() - at), pid });
    };
    // A crashed worker stays as it is, to be reported at the end.
    if (worker.exit !== undefined) return;

    if (fault === 'block') {
      // The worker records this one itself, when it next holds a hot key.
      worker.send({ type: 'block', ms });
      return sleep(ms);
    }
    if (fault === 'drop-reply') {
      const isDropped = await Promise.race([proxy.dropNextReply().then(() => true), sleep(ms)]);
      proxy.heal();
      if (isDropped) note();
      return;
    }

    if (fault === 'kill') {
      note();
      await worker.stop();
      return this.start();
    }
    if (fault === 'stop') worker.freeze();
    if (fault === 'delay') proxy.delay(ms / 5);
    if (fault === 'partition') proxy.freeze();
    if (fault === 'disconnect') proxy.refuse();
    await sleep(ms);
    note();
    worker.thaw();
    proxy.heal();
  }

  /** Lets the callers finish. The checker finds those that have not after `timeout`. */
  async quiesce(timeout: number): Promise<void> {
    this.#worker.send({ type: 'stop' });
    await until(() => this.#isIdle || this.#worker.exit !== undefined, { timeout }).catch(() => {});
  }

  async close(): Promise<void> {
    const worker = this.#worker;
    worker.send({ type: 'close' });
    await until(() => worker.exit !== undefined).catch(() => {});
    if (worker.exit === 0) return;
    const reason =
      worker.exit === undefined ? 'did not exit' : `ended with ${worker.exit}: ${worker.stderr}`;
    this.record({ type: 'crash', pid: worker.pid!, reason });
  }

  async destroy(): Promise<void> {
    await this.#worker?.stop();
  }
}
