import { check, type Limits, type Violation } from './checker/index.js';
import type { HistoryEvent } from './history.js';

export interface ChaosReport {
  seed: number;
  grants: number;
  /** Counts by name. */
  faults: Record<string, number>;
  outcomes: Record<string, number>;
  successesByKind: Record<string, number>;
  violations: Violation[];
  historyFile?: string;
}

function tally(names: string[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const name of names.sort()) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

export const total = (counts: Record<string, number>): number =>
  Object.values(counts).reduce((sum, count) => sum + count, 0);

export function reportOn(history: HistoryEvent[], seed: number, limits: Limits): ChaosReport {
  const endings = history.filter((event) => event.type === 'settle');
  const successes = new Set(endings.filter(({ outcome }) => outcome === 'ok').map(({ id }) => id));
  const calls = history.filter((event) => event.type === 'call');
  const faults = history.filter((event) => event.type === 'fault');
  return {
    seed,
    grants: history.filter(({ type }) => type === 'enter').length,
    faults: tally(faults.filter(({ uncounted }) => !uncounted).map(({ fault }) => fault)),
    outcomes: tally(endings.map(({ outcome }) => outcome)),
    successesByKind: tally(calls.filter(({ id }) => successes.has(id)).map(({ kind }) => kind)),
    violations: check(history, limits),
  };
}

export function formatReport(report: ChaosReport): string {
  const line = (label: string, counts: Record<string, number>) => {
    const parts = Object.entries(counts).map(([name, count]) => `${name} ${count}`);
    return `${label.padEnd(12)}${total(counts)}${parts.length > 0 ? ` (${parts.join(', ')})` : ''}`;
  };
  const shown: Record<string, number> = {};
  const examples = report.violations.filter(
    ({ type }) => (shown[type] = (shown[type] ?? 0) + 1) <= 4,
  );
  return [
    `Seed        ${report.seed}`,
    `Grants      ${report.grants}`,
    line('Faults', report.faults),
    line('Calls', report.outcomes),
    line('Successes', report.successesByKind),
    line('Violations', tally(report.violations.map(({ type }) => type))),
    ...examples.map(({ type, message }) => `  ${type}: ${message}`),
    ...(report.historyFile ? [`History     ${report.historyFile}`] : []),
  ].join('\n');
}
