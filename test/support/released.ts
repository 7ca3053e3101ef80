import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { tempFolder } from './cleanup.js';

/** Release 0.1.0, which wrote format 1 in every store. */
const RELEASED_COMMIT = 'f867701';

let folder: string | undefined;

/** A folder with the released source and its tsconfig.json, taken from git's history. */
export function releasedTree(): string {
  if (folder) return folder;
  const { path } = tempFolder('released');
  const files = ['lib', 'scripts', 'package.json', 'tsconfig.json', 'tsconfig.build.json'];
  const archive = execFileSync('git', ['archive', RELEASED_COMMIT, ...files], {
    maxBuffer: 2 ** 26,
  });
  execFileSync('tar', ['-x', '-C', path], { input: archive });
  symlinkSync(resolve('node_modules'), join(path, 'node_modules'));
  execFileSync(process.execPath, ['scripts/embed-lua.js'], { cwd: path });
  return (folder = path);
}
