import { execFile } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { build, type BuildOptions } from 'esbuild';
import { tempFolder } from '../../support/cleanup.js';
import { startPostgres } from '../../support/servers/postgres.js';

const OPTIONS: BuildOptions = {
  bundle: true,
  platform: 'node',
  logLevel: 'silent',
  // Nest and TypeORM load these only for features that the program does not use.
  external: ['class-*', '@nestjs/microservices*', '@nestjs/platform-*', '@nestjs/websockets*'],
};
const REQUIRE =
  "const require = process.getBuiltinModule('module').createRequire(import.meta.url);";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
  await postgres.query('CREATE TABLE stock AS SELECT 0 AS quantity');
});
afterAll(() => postgres.stop());

it.each<[string, string, BuildOptions]>([
  ['an ES module', 'mjs', { format: 'esm', packages: 'external' }],
  ['CommonJS', 'cjs', { format: 'cjs', packages: 'external' }],
  ['a minified bundle', 'mjs', { format: 'esm', minify: true, banner: { js: REQUIRE } }],
])('transactions are scopes in %s', async (_, extension, options) => {
  const folder = tempFolder('transactions');
  const outfile = join(folder.path, `shop.${extension}`);
  const isBundle = !options.packages;
  if (!isBundle) symlinkSync(resolve('node_modules'), join(folder.path, 'node_modules'));
  try {
    await build({
      ...OPTIONS,
      ...options,
      entryPoints: [join(__dirname, 'shop.ts')],
      tsconfig: 'tsconfig.json',
      outfile,
    });
    // Only in a bundle must the DataSource be a provider, and the driver the default one.
    const env = {
      DATABASE_URL: postgres.url,
      HIDE_DATA_SOURCE: isBundle ? '' : 'yes',
      STORAGE_DRIVER: isBundle ? 'CLS_HOOKED' : 'AUTO',
    };
    const { stdout } = await promisify(execFile)(process.execPath, [outfile], {
      env,
      timeout: 50_000,
    });
    expect(JSON.parse(stdout)).toEqual({ cls: 3, typeorm: 3, leftByHandler: [2, 2] });
  } finally {
    folder.remove();
  }
});

it('brings no transaction package into the bundle of an app that has none', async () => {
  const { metafile, warnings } = await build({
    ...OPTIONS,
    entryPoints: ['lib/index.ts'],
    format: 'esm',
    metafile: true,
    write: false,
  });
  const files = Object.keys(metafile.inputs);
  expect(files).toContain('lib/nest/transactions/nestjs-cls.ts');
  expect(files.filter((file) => /node_modules\/(typeorm|@?nestjs-cls)/.test(file))).toEqual([]);
  expect(warnings).toEqual([]);
});
