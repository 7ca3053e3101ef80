import { join, resolve } from 'node:path';
import { build, type Plugin } from 'esbuild';
import { tempFolder } from './cleanup.js';
import { releasedTree } from './released.js';

const bundles = new Map<string, Promise<string>>();

/** In the jest project for Nest 11, programs get that version too. */
const onNest11 = Reflect.get(globalThis, 'NEST_VERSION') === 11;

const nest11: Plugin = {
  name: 'nest11',
  setup(bundler) {
    const resolveDir = resolve('test/nest11');
    bundler.onResolve({ filter: /^@nestjs\// }, ({ path, kind, resolveDir: from }) =>
      from.startsWith(resolveDir) ? undefined : bundler.resolve(path, { kind, resolveDir }),
    );
  },
};

/**
 * Turns a TypeScript program into one JavaScript file, once for each process. That file starts in
 * a fraction of the time that tsx needs, which matters where processes are killed by the dozen.
 * With `released`, the program's imports of this package get the released version.
 */
export function bundle(
  file: string,
  { released = false, plugins = [] as Plugin[] } = {},
): Promise<string> {
  const tsconfig = resolve(released ? releasedTree() : '.', 'tsconfig.json');
  const id = `${tsconfig} ${file} ${plugins.map(({ name }) => name).join()}`;
  if (!bundles.has(id)) bundles.set(id, compile(file, tsconfig, plugins));
  return bundles.get(id)!;
}

async function compile(file: string, tsconfig: string, plugins: Plugin[]): Promise<string> {
  const outfile = join(tempFolder('bundle').path, 'main.mjs');
  await build({
    entryPoints: [resolve(file)],
    tsconfig,
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    keepNames: true,
    plugins: onNest11 ? [nest11, ...plugins] : plugins,
    logLevel: 'silent',
    // Nest loads these only for features that the programs do not use.
    external: ['class-*', '@nestjs/microservices*', '@nestjs/platform-*', '@nestjs/websockets*'],
    banner: {
      js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);",
    },
  });
  return outfile;
}
