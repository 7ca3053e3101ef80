import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import { CONTENDERS, isOurs, type ContenderName } from './contenders.js';
import { hardware, versions } from './report/environment.js';
import { resultsOf, saveRun, type Results, type Run } from './report/results.js';
import { environmentSection, suiteSection, targetsSection } from './report/sections.js';
import { allFigures, everyContender } from './report/tables.js';
import { faultsOf } from './report/targets.js';
import { build } from './run/build.js';
import { runRows } from './run/run-rows.js';
import type { Settings } from './run/stage.js';
import { SUITES } from './suites/index.js';
import type { Row } from './suites/suite.js';

interface Options extends Settings {
  rows?: RegExp;
  list?: boolean;
  build: boolean;
}

function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

const peers = (Object.keys(CONTENDERS) as ContenderName[]).filter((name) => !isOurs(name));

const program = new Command('npm run bench --')
  .addArgument(
    new Argument('[suites...]', 'headline, or all with --rows, unless given').choices([
      ...Object.keys(SUITES),
      'all',
    ]),
  )
  .option('--rows <regexp>', 'only the rows whose id matches', (text) => new RegExp(text))
  .addOption(new Option('--contenders <names...>', 'only these peers').choices([...peers, 'none']))
  .option('--rounds <count>', 'rounds in each row', positiveInteger)
  .option('--duration <ms>', 'length of each round', positiveInteger)
  .option('--profile', 'add a round that takes a CPU profile of our process')
  .option('--no-build', 'reuse what the last run installed and built')
  .option('--list', 'print the rows instead of running them')
  .parse();

const options = program.opts<Options>();
const named = program.args.length > 0 ? program.args : [options.rows ? 'all' : 'headline'];
const suites = Object.entries(SUITES).filter(
  ([name]) => named.includes(name) || named.includes('all'),
);
const rows = suites
  .flatMap(([, suite]) => suite.rows)
  .filter(({ id }, index, all) => all.findIndex((row) => row.id === id) === index)
  .filter(({ id }) => options.rows?.test(id) ?? true);
if (rows.length === 0) program.error('No row matches; --list shows their ids.');

if (options.list) for (const { id, title } of rows) console.log(id.padEnd(42), title);
else await runAndReport();

/** Progress goes to stderr, and the report to stdout. */
async function runAndReport(): Promise<void> {
  if (options.build) build();
  const flags = process.argv.slice(2).filter((word) => word !== '--no-build');
  const run: Run = {
    startedAt: new Date().toISOString(),
    command: ['npm run bench', ...(flags.length > 0 ? ['--', ...flags.map(quoted)] : [])].join(' '),
    hardware: hardware(),
    versions: versions(),
    partial: options.contenders !== undefined,
    rows: [],
  };
  for await (const result of runRows(rows, options)) {
    run.rows.push(result);
    saveRun(run);
    const row = rows.find(({ id }) => id === result.id)!;
    console.error(`[${run.rows.length}/${rows.length}] ${progressOf(row, resultsOf([run]))}\n`);
  }

  const results = resultsOf([run]);
  for (const [name, suite] of suites) {
    const section = suiteSection(suite, results);
    if (section) console.log(`## ${name}\n\n${section}\n\n${targetsSection(suite, results)}\n`);
  }
  console.log(environmentSection(results));
  console.error(`\nSaved as ${saveRun(run)}`);
  // A missed target is a finding. Two holders or a failed call is a failure.
  if (rows.some((row) => faultsOf(row, results).length > 0)) process.exitCode = 1;
}

function progressOf(row: Row, results: Results): string {
  const { seconds, error, standings } = results.get(row.id)!;
  const table = 'load' in row ? everyContender : allFigures;
  const outcome = error ?? (standings.length > 0 ? table([row], results) : 'The store refuses it.');
  return `${row.id} took ${seconds.toFixed(1)} s\n${outcome}`;
}

function quoted(word: string): string {
  return /^[\w-]+$/.test(word) ? word : `'${word}'`;
}
