import { readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { build } from 'esbuild';
import { tempFolder } from './cleanup.js';

let folder: Promise<string> | undefined;

/** A folder with lib/ as separate JavaScript files, which a worker thread can load. */
export function compiledLib(): Promise<string> {
  return (folder ??= compile());
}

async function compile(): Promise<string> {
  const { path } = tempFolder('lib');
  const sources = readdirSync('lib', { recursive: true, encoding: 'utf8' })
    .filter((file) => /(?<!\.d)\.ts$/.test(file))
    .map((file) => resolve('lib', file));
  const options = { format: 'esm', target: 'es2022', logLevel: 'silent' } as const;
  await build({ entryPoints: sources, outbase: 'lib', outdir: path, ...options });
  writeFileSync(join(path, 'package.json'), '{ "type": "module" }');
  symlinkSync(resolve('node_modules'), join(path, 'node_modules'));
  return path;
}
