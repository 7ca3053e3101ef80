import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Endpoint, Jobs, Reply, Round, Sample } from '../protocol.js';

/** One process of a contender. It does one thing at a time. */
export interface ContenderProcess {
  prepare(round: Round): Promise<boolean>;
  run(round: Round): Promise<Sample>;
  end(): Promise<void>;
}

const WORKER = new URL('../dist/bench/worker/main.js', import.meta.url);
const PATIENCE = 300_000;

export class NodeProcess implements ContenderProcess {
  readonly #child: ChildProcess;
  readonly #exited: Promise<unknown>;

  private constructor(
    readonly file: string,
    endpoint: Endpoint,
  ) {
    // Plain Node runs the compiled worker: none of the runner's loaders are passed on.
    this.#child = fork(WORKER, [JSON.stringify({ file, endpoint })], {
      execArgv: ['--expose-gc'],
      serialization: 'advanced',
      stdio: ['ignore', 2, 2, 'ipc'],
    });
    this.#exited = once(this.#child, 'exit');
  }

  static async start(file: string, endpoint: Endpoint): Promise<NodeProcess> {
    const started = new NodeProcess(file, endpoint);
    await started.#reply();
    return started;
  }

  get pid(): number {
    return this.#child.pid!;
  }

  ask<Job extends keyof Jobs>(job: Job, ...[input]: Parameters<Jobs[Job]>): ReturnType<Jobs[Job]> {
    this.#child.send({ job, input }, () => {});
    return this.#reply() as ReturnType<Jobs[Job]>;
  }

  prepare(round: Round): Promise<boolean> {
    return this.ask('prepare', round);
  }

  run(round: Round): Promise<Sample> {
    return this.ask('run', round);
  }

  async end(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#exited;
  }

  async #reply(): Promise<unknown> {
    const [reply] = (await Promise.race([
      once(this.#child, 'message', { signal: AbortSignal.timeout(PATIENCE) }),
      this.#exited.then(() => [{ error: 'The process exited' }]),
    ])) as [Reply];
    if ('error' in reply) throw new Error(`${this.file}: ${reply.error}`);
    return reply.result;
  }
}
