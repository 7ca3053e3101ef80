import type { BatchReport } from './batch.js';
import type { Simulation } from './simulation.js';
import type { Step } from './tasks.js';

const SHOWN_FAILURES = 20;

export function formatReport({
  seeds,
  counts,
  cpuTime,
  failures,
  simulations,
}: BatchReport): string {
  const line = (label: string, group: string) => {
    const entries = Object.entries(counts).filter(([name]) => name.startsWith(group));
    const parts = entries.map(([name, total]) => `${name.slice(group.length + 1)} ${total}`);
    return `${label.padEnd(10)}${parts.sort().join(', ')}`;
  };
  return [
    ...simulations.flatMap(linesOf),
    `Seeds     ${seeds}, at ${(cpuTime / seeds).toFixed(1)} ms of CPU each`,
    line('Calls', 'outcome'),
    line('Faults', 'fault'),
    `Failures  ${failures.length}`,
    ...failures
      .slice(0, SHOWN_FAILURES)
      .map(({ seed, violations: [first] }) => `  seed ${seed}: ${first!.type}: ${first!.message}`),
  ].join('\n');
}

function linesOf({ scenario: { callers, faults, ...setup }, history }: Simulation): string[] {
  return [
    `Scenario ${formatFields(setup)}`,
    ...callers.flatMap((ofProcess, pid) =>
      ofProcess.map((steps) => `Caller p${pid}: ${formatSteps(steps)}`),
    ),
    ...faults.map((fault) => `Planned ${formatFields(fault)}`),
    ...history.map(({ type, ...fields }) => `${type} ${formatFields(fields)}`),
  ];
}

function formatSteps(steps: Step[]): string {
  const format = (step: Step) => {
    const { do: name, steps: inner = [], ...fields } = step as Step & { steps?: Step[] };
    return `${name}(${formatFields(fields)})${inner.length > 0 ? ` { ${formatSteps(inner)} }` : ''}`;
  };
  return steps.map(format).join('; ');
}

function formatFields(fields: object): string {
  const format = (value: unknown): string => {
    if (Array.isArray(value)) return value.map(format).join();
    if (typeof value === 'object') return `(${formatFields(value!)})`;
    return typeof value === 'number' ? String(+value.toFixed(1)) : (value as string);
  };
  return Object.entries(fields)
    .map(([name, value]) => `${name}=${format(value)}`)
    .filter((text) => !text.endsWith('='))
    .join(' ');
}
