import { type ChildProcess, fork, type Serializable } from 'node:child_process';
import type { Plugin } from 'esbuild';
import { bundle } from './bundle.js';
import { tieToThisProcess } from './cleanup.js';
import { type Address, FaultProxy } from './proxy.js';
import { deferred, until } from './until.js';

export interface Route {
  type: 'route';
  clientPort: number;
  to: Address;
}

export interface ChildSetup<Settings> {
  proxyPort: number;
  settings: Settings;
}

/**
 * A TypeScript program in a process of its own, whose every connection passes through `proxy`.
 * The program's side is `joinParent`.
 */
export class Child<Command extends Serializable, Report> {
  readonly proxy = new FaultProxy();
  /** Set once the process has ended: its exit code, or the signal that ended it. */
  exit?: number | string;
  stderr = '';
  readonly #routes = new Map<number, ReturnType<typeof deferred<Address>>>();
  readonly #exited = deferred();
  #process?: ChildProcess;

  constructor(private readonly onReport: (report: Report) => void) {}

  /** Starts `file`, a path from the project's root, and resolves when it says that it is ready. */
  async start(
    file: string,
    settings: unknown,
    env: NodeJS.ProcessEnv = {},
    plugins: Plugin[] = [],
  ): Promise<this> {
    await this.proxy.listen((port) =>
      this.#route(port).promise.finally(() => this.#routes.delete(port)),
    );
    const setup: ChildSetup<unknown> = { proxyPort: this.proxy.port, settings };
    const child = fork(await bundle(file, { plugins }), {
      execArgv: [],
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      env: {
        ...process.env,
        ...env,
        // Not an argument, since a store URL may hold a password.
        CHILD_SETUP: JSON.stringify(setup),
      },
    });
    this.#process = child;
    tieToThisProcess(child);
    child.stderr!.on('data', (chunk) => (this.stderr = `${this.stderr}${chunk}`.slice(-4000)));
    child.once('exit', (code, signal) => {
      this.exit = code ?? signal!;
      this.#exited.resolve();
    });

    let isReady = false;
    child.on('message', (message: Route | { type: 'ready' }) => {
      if (message.type === 'route') this.#route(message.clientPort).resolve(message.to);
      else if (message.type === 'ready') isReady = true;
      else this.onReport(message);
    });
    await until(() => isReady || this.exit !== undefined, { timeout: 50_000 });
    if (!isReady) throw new Error(`${file} ended with ${this.exit}:\n${this.stderr}`);
    return this;
  }

  get pid(): number | undefined {
    return this.#process?.pid;
  }

  send(command: Command): void {
    // A process that has died shows in `exit`.
    this.#process?.send(command, () => {});
  }

  freeze(): void {
    this.#process?.kill('SIGSTOP');
  }

  thaw(): void {
    this.#process?.kill('SIGCONT');
  }

  async kill(): Promise<void> {
    if (this.#process?.kill('SIGKILL')) await this.#exited.promise;
  }

  async stop(): Promise<void> {
    await this.kill();
    await this.proxy.stop();
  }

  #route(clientPort: number) {
    if (!this.#routes.has(clientPort)) this.#routes.set(clientPort, deferred());
    return this.#routes.get(clientPort)!;
  }
}
