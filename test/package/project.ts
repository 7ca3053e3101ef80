import { equal } from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';

// `npm run` hands the checkout's npm settings down; a user's project has only its own.
const environment = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|config_local_prefix)/.test(name)),
);

/** A folder outside the checkout, and the commands that a user would run in it. */
export class Project {
  constructor(
    readonly path: string,
    private readonly env: NodeJS.ProcessEnv = {},
  ) {
    mkdirSync(path, { recursive: true });
  }

  async run(file: string, ...args: string[]): Promise<string> {
    const options = { cwd: this.path, env: { ...environment, ...this.env }, timeout: 600_000 };
    const { stdout } = await promisify(execFile)(file, args, options).catch((error) => {
      throw new Error(`In ${basename(this.path)}: ${error.message}${error.stdout ?? ''}`);
    });
    return stdout.trim();
  }

  write(name: string, json: object): void {
    mkdirSync(join(this.path, name, '..'), { recursive: true });
    writeFileSync(join(this.path, name), JSON.stringify(json));
  }

  addFixture(fixture: string, name = fixture): void {
    copyFileSync(join(import.meta.dirname, fixture), join(this.path, name));
  }

  /** Any conflict among peers is an error, whatever this machine's npm settings say. */
  async install(...packages: string[]): Promise<void> {
    const strict = ['--strict-peer-deps', '--no-legacy-peer-deps', '--no-force'];
    await this.run('npm', 'install', ...strict, '--no-audit', '--prefer-offline', ...packages);
  }

  /** A fixture must reach its end, and then let its process exit by itself. */
  async node(...args: string[]): Promise<void> {
    equal(await this.run(process.execPath, ...args), 'done');
  }
}
