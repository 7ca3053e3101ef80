import { execSync } from 'node:child_process';
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';

export const BENCH = join(import.meta.dirname, '..');
export const ROOT = join(BENCH, '..');

const MODULES = join(BENCH, 'node_modules');
const run = (command: string, cwd: string) => execSync(command, { cwd, stdio: ['ignore', 2, 2] });
const remove = (path: string) => rmSync(path, { recursive: true, force: true });

/** Installs the peers, puts our built package beside them, and compiles the workers. */
export function build(): void {
  run('npm ci --prefer-offline --loglevel error', BENCH);
  // murlock installs a Nest of its own. Without it, all contenders load the root's one copy.
  for (const name of ['@nestjs', 'reflect-metadata', 'rxjs']) remove(join(MODULES, name));

  run('npm run --silent build', ROOT);
  for (const path of ['package.json', 'dist/esm', 'dist/cjs']) {
    cpSync(join(ROOT, path), join(MODULES, 'nestjs-distributed-lock', path), { recursive: true });
  }

  remove(join(BENCH, 'dist'));
  run('npx tsc -p bench/worker', ROOT);
}
