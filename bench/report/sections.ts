import type { Suite } from '../suites/suite.js';
import { markdownTable } from './format.js';
import type { Results } from './results.js';
import { titleOf } from './tables.js';
import { faultsOf, verdictsOf } from './targets.js';

/** Empty when the suite has no target with a result. */
export function targetsSection(suite: Suite, results: Results): string {
  const targets = verdictsOf(suite.rows, results).map(({ row, ours, ...verdict }) => ({
    Work: titleOf(row, ours),
    Target: verdict.target,
    Measured: verdict.measured,
    Outcome: verdict.outcome === 'missed' ? '**missed**' : verdict.outcome,
  }));
  return targets.length > 0 ? `### Targets\n\n${markdownTable(targets)}` : '';
}

/** A suite's tables and faults as Markdown. Empty when none of its rows has a result. */
export function suiteSection(suite: Suite, results: Results): string {
  const rows = suite.rows.filter((row) => results.has(row.id));
  const faults = rows.flatMap((row) => faultsOf(row, results));
  return [
    ...suite.tables.map((table) => table(rows, results)),
    faults.map((fault) => `- **Fault.** ${fault}`).join('\n'),
  ]
    .filter(Boolean)
    .join('\n\n');
}

export function environmentSection(results: Results): string {
  const rows = [...results.values()];
  const item = (label: string, values: string[]) =>
    `- ${label}: ${[...new Set(values)].join('; ')}`;
  const runs = rows.map(({ run }) => run);
  return [
    item(
      'Command',
      runs.map((run) => `\`${run.command}\``),
    ),
    item(
      'Hardware',
      runs.map((run) => run.hardware),
    ),
    item(
      'Servers',
      rows.flatMap((row) => row.server ?? []),
    ),
    item(
      'Packages',
      runs.flatMap((run) => run.versions),
    ),
  ].join('\n');
}
