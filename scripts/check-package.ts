// Installs the package as users do, outside the checkout, and runs it there on a real Redis.
import { deepEqual, doesNotMatch, match } from 'node:assert/strict';
import { cpSync, existsSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build as bundle } from 'esbuild';
import { Project } from '../test/package/project.js';
import { tempFolder } from '../test/support/cleanup.js';
import { startRedis } from '../test/support/servers/redis.js';

const NAME = 'nestjs-distributed-lock';
const TSC = 'node_modules/typescript/bin/tsc';
const OPTIONAL_PEERS = [
  ...['ioredis@6', 'redlock@5.0.0-beta.2', 'node-zookeeper-client', 'pg', '@types/pg', 'mysql2'],
  '@opentelemetry/api',
];

interface Stack {
  nest: number;
  typescript: string;
  reflectMetadata: string;
  /** Packages of Nest whose versions do not follow its own. */
  companions: string[];
}

const STACKS: Stack[] = [
  {
    nest: 10,
    typescript: '5.4',
    reflectMetadata: '0.1',
    companions: ['schedule@4', 'event-emitter@2'],
  },
  {
    nest: 11,
    typescript: '5.9',
    reflectMetadata: '0.2',
    companions: ['schedule@6', 'event-emitter@3'],
  },
  {
    nest: 12,
    typescript: '6.0',
    reflectMetadata: '0.2',
    companions: ['schedule@12', 'event-emitter@12'],
  },
];

const folder = tempFolder('package');
const redis = await startRedis();
let passed = 0;

async function check(title: string, body: () => Promise<unknown>): Promise<void> {
  await body();
  passed++;
  console.log(`ok  ${process.uptime().toFixed(0).padStart(3)} s  ${title}`);
}

/** A repository of the working tree as it is, so that building leaves the checkout alone. */
async function snapshot(): Promise<Project> {
  const source = new Project(join(folder.path, 'source'));
  const files = await new Project('.').run('git', 'ls-files', '-zco', '--exclude-standard');
  for (const file of files.split('\0').filter(existsSync)) cpSync(file, join(source.path, file));
  const author = ['-c', 'user.name=check', '-c', 'user.email=check@localhost'];
  await source.run('git', 'init');
  await source.run('git', 'add', '.');
  await source.run('git', ...author, 'commit', '--no-gpg-sign', '--message=Snapshot');
  symlinkSync(resolve('node_modules'), join(source.path, 'node_modules'));
  return source;
}

async function pack(source: Project): Promise<string> {
  const output = await source.run('npm', 'pack', '--silent', '--pack-destination', folder.path);
  return join(folder.path, output.split('\n').at(-1)!);
}

function newApp(name: string, { nest, typescript, reflectMetadata }: Stack): Project {
  const app = new Project(join(folder.path, name), { REDIS_URL: redis.url });
  app.write('package.json', {
    private: true,
    dependencies: {
      '@nestjs/common': `${nest}`,
      '@nestjs/core': `${nest}`,
      '@types/node': '20',
      'reflect-metadata': reflectMetadata,
      rxjs: '7',
      typescript,
    },
  });
  app.addFixture('no-drivers.mjs');
  return app;
}

/** Compiles the fixtures for each module format and resolution, and lists the ways to run one. */
async function compile(app: Project, stack: Stack): Promise<(fixture: string) => string[][]> {
  const fixtures = ['app', 'entry-points', 'integrations', 'thread'];
  const build = async (outDir: string, extensions: string[], options: object) => {
    const files = fixtures.flatMap((fixture) =>
      extensions.map((extension) => {
        app.addFixture(`${fixture}.ts`, `${fixture}.${extension}`);
        return `${fixture}.${extension}`;
      }),
    );
    const decorators = { experimentalDecorators: true, emitDecoratorMetadata: true };
    const common = { target: 'es2021', types: ['node'], strict: true, skipLibCheck: true };
    app.write('tsconfig.json', {
      files,
      compilerOptions: { ...common, ...decorators, ...options, outDir },
    });
    await app.run(process.execPath, TSC);
  };
  await build('nodenext', ['mts', 'cts'], { module: 'nodenext' });
  await build('node10', ['ts'], {
    module: 'commonjs',
    moduleResolution: 'node10',
    ...(stack.typescript >= '6' && { ignoreDeprecations: '6.0' }),
  });
  // Node would load our ES modules even for `require`, and only jest the CommonJS build.
  // Nest 12 has no CommonJS build of its own.
  const commonJsBuild = stack.nest < 12 ? ['--no-experimental-require-module'] : [];
  return (fixture) => [
    [`nodenext/${fixture}.mjs`],
    [`nodenext/${fixture}.cjs`],
    [...commonJsBuild, `node10/${fixture}.js`],
  ];
}

/** With `skipLibCheck`, a type that the compiler does not know would silently be `any`. */
async function checkDeclarations(app: Project): Promise<void> {
  // The declarations of other packages have errors of their own.
  const output = await app.run(process.execPath, TSC, '--skipLibCheck', 'false').catch(String);
  doesNotMatch(output, new RegExp(`node_modules/${NAME}/.*error`));
}

async function checkBin(app: Project): Promise<void> {
  const bin = join('node_modules', '.bin', NAME);
  match(await app.run(bin, '--help'), /doctor/);
  deepEqual(JSON.parse(await app.run(bin, 'list', '--json', '--store', redis.url)), []);
}

/** The worker's file is not beside a bundle, and one in CommonJS does not even know its own URL. */
async function checkBundledThread(app: Project): Promise<void> {
  const require =
    "const require = process.getBuiltinModule('module').createRequire(import.meta.url);";
  for (const [format, extension] of [
    ['esm', 'mjs'],
    ['cjs', 'cjs'],
  ] as const) {
    const outfile = join(app.path, 'bundled', `thread.${extension}`);
    await bundle({
      entryPoints: [join(app.path, 'nodenext', `thread.${extension}`)],
      outfile,
      format,
      bundle: true,
      platform: 'node',
      external: ['@nestjs/*'],
      banner: { js: format === 'esm' ? require : '' },
      logLevel: 'error',
    });
    await app.node(outfile, 'bundled');
  }
}

async function checkTarball(tarball: string, stack: Stack): Promise<Project> {
  const app = newApp(`nest${stack.nest}`, stack);
  const step = (title: string, body: () => Promise<unknown>) =>
    check(`tarball, Nest ${stack.nest}: ${title}`, body);
  let waysToRun!: Awaited<ReturnType<typeof compile>>;
  const runAll = async (fixture: string) => {
    for (const args of waysToRun(fixture)) await app.node(...args);
  };

  await step('installs with no peer conflict', () => app.install(tarball));
  await step('loads once and with no driver, and names a missing one', () =>
    app.node('no-drivers.mjs'),
  );
  const ofNest = [`terminus@${stack.nest}`, `microservices@${stack.nest}`, ...stack.companions];
  await step('installs beside every optional peer', () =>
    app.install(...OPTIONAL_PEERS, ...ofNest.map((name) => `@nestjs/${name}`)),
  );
  await step(`has types for TypeScript ${stack.typescript}, nodenext and node10`, async () => {
    waysToRun = await compile(app, stack);
    if (stack === STACKS[0]) await checkDeclarations(app);
  });
  await step('every entry point loads as ESM and CommonJS', () => runAll('entry-points'));
  await step('works with events, cron and messages', () => runAll('integrations'));
  await step('locks on ioredis 6 as ESM and CommonJS', () => runAll('app'));
  // One stack is enough, and this is the newest that runs our CommonJS build.
  if (stack.nest === 11) {
    await step('renews in a thread as ESM and CommonJS', () => runAll('thread'));
    await step('refuses that in a bundle, with the remedy', () => checkBundledThread(app));
  }
  await step('locks on ioredis 5 as ESM and CommonJS', async () => {
    await app.install('ioredis@5');
    await runAll('app');
  });
  await step('has a working command', () => checkBin(app));
  return app;
}

/** npm builds a git dependency anew for each app, so one build is compared with the tarball. */
async function checkGitUrl(source: Project, tarballApp: Promise<Project>): Promise<void> {
  const app = newApp('git', STACKS.at(-1)!);
  await check('git URL: builds and installs with no peer conflict', () =>
    app.install(`git+${pathToFileURL(source.path)}`, 'ioredis@6'),
  );
  const { path } = await tarballApp;
  await check('git URL: installs the same files as the tarball', () =>
    app.run('diff', '-rq', join('node_modules', NAME), join(path, 'node_modules', NAME)),
  );
  await check('git URL: locks as ESM and CommonJS, and has a working command', async () => {
    cpSync(join(path, 'nodenext'), join(app.path, 'nodenext'), { recursive: true });
    for (const file of ['app.mjs', 'app.cjs']) await app.node(join('nodenext', file));
    await checkBin(app);
  });
}

try {
  const source = await snapshot();
  const tarball = pack(source);
  const apps = STACKS.map(async (stack) => checkTarball(await tarball, stack));
  const outcomes = await Promise.allSettled([...apps, checkGitUrl(source, apps.at(-1)!)]);
  const failures = new Set(outcomes.flatMap((it) => (it.status === 'rejected' ? it.reason : [])));
  for (const failure of failures) console.error(failure);
  console.log(`package: ${passed} passed, ${failures.size} failed`);
  process.exitCode = failures.size > 0 ? 1 : 0;
} finally {
  await redis.stop();
  folder.remove();
}
