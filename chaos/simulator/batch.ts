/** Runs a range of seeds, and prints a report as JSON. It is bundled, so that it starts fast. */
import type { Violation } from '../checker/index.js';
import { simulate, type Simulation } from './simulation.js';

export interface Batch {
  first: number;
  count: number;
  /** It ends early at a violation of this type. */
  until?: Violation['type'];
  /** The report then holds the whole of each simulation. */
  verbose?: boolean;
}

export interface BatchReport {
  seeds: number;
  /** How often each outcome, fault and feature occurred. */
  counts: Record<string, number>;
  cpuTime: number;
  failures: { seed: number; violations: Violation[] }[];
  simulations: Simulation[];
}

const { first, count, until, verbose } = JSON.parse(process.argv[2]!) as Batch;
const report: BatchReport = {
  seeds: 0,
  counts: {},
  cpuTime: 0,
  failures: [],
  simulations: [],
};
const tally = (name: string) => (report.counts[name] = (report.counts[name] ?? 0) + 1);

const crashes: Violation[] = [];
// Also gets the rejections that nobody handles.
process.on('uncaughtException', (error) =>
  crashes.push({ type: 'crash', message: String(error.stack) }),
);

for (let seed = first; seed < first + count; seed++) {
  const simulation = await simulate(seed);
  const { scenario, history, violations } = simulation;
  violations.push(...crashes.splice(0));
  report.seeds++;
  for (const feature of scenario.features) tally(`feature ${feature}`);
  for (const event of history) {
    if (event.type === 'settle') tally(`outcome ${event.outcome}`);
    if (event.type === 'fault' && !event.uncounted) tally(`fault ${event.fault}`);
  }
  if (violations.length > 0) report.failures.push({ seed, violations });
  if (verbose) report.simulations.push(simulation);
  if (violations.some(({ type }) => type === until)) break;
}

const { user, system } = process.cpuUsage();
process.stdout.write(
  JSON.stringify({ ...report, cpuTime: (user + system) / 1000 }, (_, value: unknown) =>
    value === Infinity || typeof value === 'function' ? String(value) : value,
  ),
);
