import { execSync } from 'node:child_process';
import { cpSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const BENCH = join(import.meta.dirname, '..');
export const ROOT = join(BENCH, '..');

const MODULES = join(BENCH, 'node_modules');
const run = (command: string, cwd: string) => execSync(command, { cwd, stdio: ['ignore', 2, 2] });
const remove = (path: string) => rmSync(path, { recursive: true, force: true });

const changedAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Installs the peers, puts our built package beside them, and compiles the workers. */
export function build(): void {
  const installedAt = changedAt(join(MODULES, '.package-lock.json'));
  if (installedAt < changedAt(join(BENCH, 'package-lock.json')))
    run('npm ci --loglevel error', BENCH);
  // murlock installs a Nest of its own. Without it, all contenders load the root's one copy.
  for (const name of ['@nestjs', 'reflect-metadata', 'rxjs']) remove(join(MODULES, name));

  run('npm run --silent build', ROOT);
  const installed = join(MODULES, 'nestjs-distributed-lock');
  remove(installed);
  for (const path of ['package.json', 'dist/esm', 'dist/cjs']) {
    cpSync(join(ROOT, path), join(installed, path), { recursive: true });
  }

  remove(join(BENCH, 'dist'));
  run('npx tsc -p bench/worker', ROOT);
}
