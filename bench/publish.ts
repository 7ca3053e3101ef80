// Writes each row's latest saved result into docs/benchmarks.md, and draws docs/benchmarks.svg.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { format, resolveConfig } from 'prettier';
import { canDrawChart, drawChart } from './report/chart.js';
import { resultsOf, savedRuns } from './report/results.js';
import { environmentSection, suiteSection } from './report/sections.js';
import { besideBestPeer } from './report/tables.js';
import { ROOT } from './run/build.js';
import { SUITES } from './suites/index.js';

const PAGE = join(ROOT, 'docs/benchmarks.md');

const { incomplete } = new Command('npm run bench:publish --')
  .option('--incomplete', 'also write the suites of which only some rows were measured')
  .parse()
  .opts<{ incomplete?: boolean }>();

const resultsOnNode = (major: number) =>
  resultsOf(
    savedRuns().filter(
      ({ partial, versions }) =>
        !partial && versions.some((one) => one.startsWith(`Node ${major}.`)),
    ),
  );

const results = resultsOnNode(24);
if (results.size === 0) {
  console.error(
    'bench/results has no run on Node 24 with all peers in it. Run `npm run bench` first.',
  );
  process.exit(1);
}

let page = readFileSync(PAGE, 'utf8');

function fill(name: string, markdown: string): void {
  const section = new RegExp(`(<!-- bench:${name} -->)[^]*?(<!-- /bench:${name} -->)`);
  if (!section.test(page)) throw new Error(`docs/benchmarks.md has no markers for bench:${name}`);
  page = page.replace(section, (_, start, end) => `${start}\n\n${markdown}\n\n${end}`);
}

fill('environment', environmentSection(results));
const onNode20 = resultsOnNode(20);
const compared = [
  ...SUITES.headline!.rows,
  ...SUITES.inputs!.rows.filter(({ id }) => id === 'cold'),
];
if (compared.every(({ id }) => onNode20.has(id)))
  fill('node-20', besideBestPeer(compared, onNode20));
// These are for maintainers, in the command's output.
const UNPUBLISHED = ['matrix', 'regression'];
for (const [name, suite] of Object.entries(SUITES).filter(
  ([name]) => !UNPUBLISHED.includes(name),
)) {
  const measured = suite.rows.filter((row) => results.has(row.id)).length;
  // A part of a suite would replace the whole of it on the page.
  const isWritten = measured >= (incomplete ? 1 : suite.rows.length);
  if (isWritten) fill(name, suiteSection(suite, results));
  const outcome = isWritten ? 'written' : 'left as it was';
  console.log(`${name}: ${measured} of ${suite.rows.length} rows measured, ${outcome}`);
}
if (canDrawChart(results)) {
  writeFileSync(join(ROOT, 'docs/benchmarks.svg'), drawChart(results));
  fill('chart', '![Throughput and waits of each library on Redis](benchmarks.svg)');
}
writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
