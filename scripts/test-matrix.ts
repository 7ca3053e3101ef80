// Runs the tests on current versions of the servers and of Node, which it takes from conda-forge.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import pLimit from 'p-limit';
import { tempFolder, tieToThisProcess } from '../test/support/cleanup.js';
import { requirePrograms } from '../test/support/install.js';
import { findExecutable, type ProgramName, PROGRAMS } from '../test/support/programs.js';

interface Entry {
  /** The conda-forge package and its version. */
  spec: string;
  program: string;
  /** What jest is to run. */
  tests: string[];
}

// What is left out tests our own logic, which does not depend on the server's version.
const sqlTests = (server: string) => [
  'test/integration/sql/(?!chaos|heartbeats|rolling-deploy)',
  `--testNamePattern=${server}`,
];

// The package of Valkey also installs it as `redis-server`.
const redisTests = ['test/integration/redis/(contract|faults)', '--testNamePattern=^(?!on Valkey)'];

/** The slowest come first. */
const MATRIX: Record<string, Entry> = {
  'postgres-18': { spec: 'postgresql=18', program: 'postgres', tests: sqlTests('PostgreSQL') },
  'mysql-8.4': { spec: 'mysql-server=8.4', program: 'mysqld', tests: sqlTests('MySQL') },
  'mysql-9': { spec: 'mysql-server=9', program: 'mysqld', tests: sqlTests('MySQL') },
  'redis-8': { spec: 'redis-server=8', program: 'redis-server', tests: redisTests },
  'valkey-9': { spec: 'valkey-server=9', program: 'redis-server', tests: redisTests },
  'node-24': { spec: 'nodejs=24', program: 'node', tests: ['--selectProjects', 'unit'] },
};

/** The tests mostly wait for servers, so they run wider than the cores. */
const AT_ONCE = 4;

async function run([file, ...args]: string[], env = process.env) {
  const child = spawn(file!, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
  tieToThisProcess(child);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const [code] = (await once(child, 'close')) as [number | null];
  return { succeeded: code === 0, output };
}

async function install({ spec }: Entry, prefix: string): Promise<void> {
  const options = ['-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge'];
  const { succeeded, output } = await run(['micromamba', 'create', ...options, spec]);
  if (!succeeded) throw new Error(`Could not install ${spec}:\n${output}`);
}

async function test(name: string, { program, tests }: Entry, prefix: string): Promise<boolean> {
  const startedAt = performance.now();
  const bin = join(prefix, 'bin');
  const version = /(?<=[ v=])\d+(\.\d+)+/.exec(
    (await run([join(bin, program), '--version'])).output,
  )?.[0];
  const report = join(prefix, 'report.json');
  const jest = ['node_modules/jest/bin/jest.js', '-w=1', '--json', `--outputFile=${report}`];
  const { succeeded, output } = await (program === 'node'
    ? run([join(bin, 'node'), ...jest, ...tests], {
        ...process.env,
        PATH: bin + delimiter + process.env.PATH,
      })
    : run([process.execPath, ...jest, ...tests], { ...process.env, TEST_PROGRAMS: bin }));

  // Jest succeeds when a pattern matches no test.
  const count = existsSync(report)
    ? (JSON.parse(readFileSync(report, 'utf8')) as { numPassedTests: number }).numPassedTests
    : 0;
  const passed = succeeded && count > 0;
  if (!passed) console.error(output);
  const seconds = Math.round((performance.now() - startedAt) / 1000);
  console.log(`${passed ? 'PASS' : 'FAIL'} ${name} (${version}): ${count} passed in ${seconds} s`);
  return passed;
}

async function main(names: string[]): Promise<boolean> {
  const unknown = names.find((name) => !Object.hasOwn(MATRIX, name));
  if (unknown) throw new Error(`"${unknown}" is none of ${Object.keys(MATRIX).join(', ')}`);
  if (!findExecutable('micromamba')) {
    throw new Error('test:matrix needs micromamba, which is missing; `npm test` runs without it');
  }
  // Once, so that the runs of jest do not all try at the same time.
  await requirePrograms(...(Object.keys(PROGRAMS) as ProgramName[]));

  // Not in the home folder: under root, the databases run as a user who cannot read that.
  const folder = tempFolder('matrix');
  chmodSync(folder.path, 0o755);
  try {
    for (const name of names) await install(MATRIX[name]!, join(folder.path, name));
    const results = await pLimit(AT_ONCE).map(names, (name) =>
      test(name, MATRIX[name]!, join(folder.path, name)),
    );
    return results.every(Boolean);
  } finally {
    folder.remove();
  }
}

const chosen = process.argv.slice(2);
main(chosen.length > 0 ? chosen : Object.keys(MATRIX)).then(
  (passed) => (process.exitCode = passed ? 0 : 1),
  (error: Error) => {
    console.error(error.message);
    process.exitCode = 1;
  },
);
