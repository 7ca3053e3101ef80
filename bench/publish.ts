// Writes each row's latest saved result into docs/benchmarks.md, and draws docs/benchmarks.svg.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { format, resolveConfig } from 'prettier';
import { canDrawChart, drawChart } from './report/chart.js';
import { resultsOf, savedRuns } from './report/results.js';
import { environmentSection, suiteSection } from './report/sections.js';
import { ROOT } from './run/build.js';
import { SUITES } from './suites/index.js';

const PAGE = join(ROOT, 'docs/benchmarks.md');

const { incomplete } = new Command('npm run bench:publish --')
  .option('--incomplete', 'also write the suites of which only some rows were measured')
  .parse()
  .opts<{ incomplete?: boolean }>();

const results = resultsOf(savedRuns().filter((run) => !run.partial));
if (results.size === 0) {
  console.error('bench/results has no run with all peers in it. Run `npm run bench` first.');
  process.exit(1);
}

let page = readFileSync(PAGE, 'utf8');

function fill(name: string, markdown: string): void {
  const section = new RegExp(`(<!-- bench:${name} -->)[^]*?(<!-- /bench:${name} -->)`);
  if (!section.test(page)) throw new Error(`docs/benchmarks.md has no markers for bench:${name}`);
  page = page.replace(section, (_, start, end) => `${start}\n\n${markdown}\n\n${end}`);
}

fill('environment', environmentSection(results));
for (const [name, suite] of Object.entries(SUITES)) {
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
