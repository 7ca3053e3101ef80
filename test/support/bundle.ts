import { join, resolve } from 'node:path';
import { build } from 'esbuild';
import { tempFolder } from './cleanup.js';

const bundles = new Map<string, Promise<string>>();

/**
 * Turns a TypeScript program into one JavaScript file, once for each process. That file starts in
 * a fraction of the time that tsx needs, which matters where processes are killed by the dozen.
 */
export function bundle(file: string): Promise<string> {
  if (!bundles.has(file)) bundles.set(file, compile(file));
  return bundles.get(file)!;
}

async function compile(file: string): Promise<string> {
  const outfile = join(tempFolder('bundle').path, 'main.mjs');
  await build({
    entryPoints: [resolve(file)],
    tsconfig: resolve('tsconfig.json'),
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    keepNames: true,
    logLevel: 'silent',
    // Nest loads these only for features that the programs do not use.
    external: ['class-*', '@nestjs/microservices*', '@nestjs/platform-*', '@nestjs/websockets*'],
    banner: {
      js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);",
    },
  });
  return outfile;
}
