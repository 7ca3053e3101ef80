import { type ChildProcess, execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, closeSync, mkdirSync, openSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { tempFolder, tieToThisProcess } from '../cleanup.js';
import { releasePort } from '../ports.js';
import { until } from '../until.js';

export interface RestartOptions {
  /** `false` wipes the data. Otherwise the server finds what it last saved. */
  keepData?: boolean;
}

/** What can be done to one server process, or to all of a topology at once. */
export interface Controls {
  /** SIGSTOP: connections stay open and nothing answers. */
  freeze(): void;
  thaw(): void;
  /** A crash: nothing is saved. */
  kill(): Promise<void>;
  /** Shuts down cleanly, unless killed before, and resolves when the same port answers again. */
  restart(options?: RestartOptions): Promise<void>;
  /** Ends it for good and removes its files. */
  stop(): Promise<void>;
}

export interface NodeSpec {
  name: string;
  port: number;
  /** Further reserved ports, to give back at the end. */
  otherPorts?: number[];
  /** For programs that refuse to run as root. */
  unprivileged?: boolean;
  signals?: { shutdown: NodeJS.Signals; crash: NodeJS.Signals };
  /** Called once. Writes any configuration into `node.folder`, and gives the command line. */
  configure(node: TestNode): string[];
  /** Fills the empty `node.dataFolder`. */
  initialize?(node: TestNode): Promise<unknown> | void;
  /** Truthy once the server takes requests. */
  isReady(node: TestNode): Promise<unknown>;
}

const idOfNobody = (flag: string) => Number(spawnSync('id', [flag, 'nobody']).stdout.toString());

/** One throw-away server process. */
export class TestNode implements Controls {
  readonly port: number;
  readonly folder: string;
  readonly dataFolder: string;
  readonly #spec: NodeSpec;
  readonly #removeFolder: () => void;
  readonly #user?: { uid: number; gid: number };
  #command: string[] = [];
  #process?: ChildProcess;

  private constructor(spec: NodeSpec) {
    const folder = tempFolder(spec.name);
    this.#spec = spec;
    this.#removeFolder = () => folder.remove();
    this.port = spec.port;
    this.folder = folder.path;
    this.dataFolder = join(folder.path, 'data');
    if (spec.unprivileged && process.getuid?.() === 0) {
      this.#user = { uid: idOfNobody('-u'), gid: idOfNobody('-g') };
    }
    this.#own(this.folder);
  }

  static async start(spec: NodeSpec): Promise<TestNode> {
    const node = new TestNode(spec);
    try {
      node.#command = spec.configure(node);
      await node.restart({ keepData: false });
      return node;
    } catch (error) {
      await node.stop();
      throw error;
    }
  }

  get pid(): number | undefined {
    return this.#process?.pid;
  }

  get running(): boolean {
    return this.#process !== undefined;
  }

  log(): string {
    return readFileSync(join(this.folder, 'log'), 'utf8');
  }

  /** Runs a tool to its end, as the server's user. */
  exec(file: string, args: string[]): Promise<unknown> {
    return promisify(execFile)(file, args, { cwd: this.folder, ...this.#user });
  }

  freeze(): void {
    this.#signalFamily('SIGSTOP');
  }

  thaw(): void {
    this.#signalFamily('SIGCONT');
  }

  kill(): Promise<void> {
    return this.#end(this.#spec.signals?.crash ?? 'SIGKILL');
  }

  async restart({ keepData = true }: RestartOptions = {}): Promise<void> {
    if (keepData) {
      await this.#end(this.#spec.signals?.shutdown ?? 'SIGTERM');
    } else {
      await this.kill();
      rmSync(this.dataFolder, { recursive: true, force: true });
      mkdirSync(this.dataFolder, { mode: 0o700 });
      this.#own(this.dataFolder);
      await this.#spec.initialize?.(this);
    }
    await this.#launch();
  }

  async stop(): Promise<void> {
    await this.kill();
    this.#removeFolder();
    [this.port, ...(this.#spec.otherPorts ?? [])].forEach(releasePort);
  }

  async #launch(): Promise<void> {
    const [file, ...args] = this.#command;
    const log = openSync(join(this.folder, 'log'), 'a');
    const child = spawn(file!, args, {
      cwd: this.folder,
      stdio: ['ignore', log, log],
      ...this.#user,
    });
    closeSync(log);
    tieToThisProcess(child, this.#spec.signals?.crash);
    await once(child, 'spawn');
    this.#process = child.once('exit', () => (this.#process = undefined));
    child.unref();
    try {
      await until(() => !this.running || this.#spec.isReady(this), { timeout: 50_000 });
      if (!this.running) throw new Error('It exited');
    } catch (cause) {
      throw new Error(`${this.#spec.name} did not start:\n${this.log().slice(-2000)}`, { cause });
    }
  }

  async #end(signal: NodeJS.Signals): Promise<void> {
    const child = this.#process;
    if (!child) return;
    const exit = once(child, 'exit');
    child.ref();
    child.kill(signal);
    if (signal !== 'SIGKILL') this.thaw();
    await exit;
  }

  /** PostgreSQL serves each connection from a child process in a session of its own. */
  #signalFamily(signal: NodeJS.Signals): void {
    if (!this.#process?.kill(signal)) return;
    const children = spawnSync('pgrep', ['-P', String(this.pid)]).stdout.toString();
    for (const pid of children.match(/\d+/g) ?? []) {
      try {
        process.kill(Number(pid), signal);
      } catch {
        // It has just exited.
      }
    }
  }

  #own(path: string): void {
    if (this.#user) chownSync(path, this.#user.uid, this.#user.gid);
  }
}
