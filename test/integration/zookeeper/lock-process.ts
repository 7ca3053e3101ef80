import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { bundle } from '../../support/bundle.js';
import { tieToThisProcess } from '../../support/cleanup.js';
import { deferred } from '../../support/until.js';
import type { Commands } from './lock-program.js';

/** Drives lock-program.ts in a process of its own. */
export class LockProcess {
  private readonly replies: ReturnType<typeof deferred<any>>[] = [];

  static async start(url: string, released: boolean): Promise<LockProcess> {
    const program = await bundle('test/integration/zookeeper/lock-program.ts', { released });
    const child = fork(program, [url], { execArgv: [] });
    tieToThisProcess(child);
    await once(child, 'message');
    return new LockProcess(child);
  }

  private constructor(private readonly child: ChildProcess) {
    child.on('message', ({ id, value, error }: { id: number; value?: unknown; error?: object }) =>
      error ? this.replies[id]!.reject(error) : this.replies[id]!.resolve(value),
    );
  }

  run<Name extends keyof Commands>(name: Name, ...args: Parameters<Commands[Name]>) {
    const reply = deferred();
    this.child.send([this.replies.push(reply) - 1, name, args]);
    return reply.promise as ReturnType<Commands[Name]>;
  }

  async kill(): Promise<void> {
    if (this.child.kill('SIGKILL')) await once(this.child, 'exit');
  }
}
