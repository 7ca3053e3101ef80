import { execSync } from 'node:child_process';
import { cpSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { releasedTree } from '../../test/support/released.js';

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
  install(ROOT, MODULES);

  remove(join(BENCH, 'dist'));
  run('npx tsc -p bench/worker', ROOT);
  buildReleased();
}

/** A second copy of the workers, beside the released package. */
function buildReleased(): void {
  const tree = releasedTree();
  run('node scripts/build.js', tree);
  const copy = join(BENCH, 'dist/released');
  cpSync(join(BENCH, 'dist/bench'), join(copy, 'bench'), { recursive: true });
  install(tree, join(copy, 'node_modules'));
}

function install(tree: string, modules: string): void {
  const installed = join(modules, 'nestjs-distributed-lock');
  remove(installed);
  for (const path of ['package.json', 'dist/esm', 'dist/cjs']) {
    cpSync(join(tree, path), join(installed, path), { recursive: true });
  }
}
