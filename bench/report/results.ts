import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ContenderName } from '../contenders.js';
import type { Figures } from '../metrics.js';
import type { Tuning } from '../protocol.js';
import { BENCH } from '../run/build.js';

export interface Standing {
  contender: ContenderName;
  tuning: Tuning;
  /** The summary of `rounds`. */
  figures: Figures;
  rounds: Figures[];
}

export interface RowResult {
  id: string;
  /** Fastest first. Empty when the store refuses the load, or after an error. */
  standings: Standing[];
  seconds: number;
  server?: string;
  error?: string;
}

export interface Run {
  startedAt: string;
  command: string;
  hardware: string;
  versions: string[];
  /** Peers were left out, so its ratios are not for publishing. */
  partial: boolean;
  rows: RowResult[];
}

/** By row id. */
export type Results = Map<string, RowResult & { run: Run }>;

const RESULTS = join(BENCH, 'results');

export function saveFile(name: string, content: string): string {
  mkdirSync(RESULTS, { recursive: true });
  writeFileSync(join(RESULTS, name), content);
  return `bench/results/${name}`;
}

export const saveRun = (run: Run): string =>
  saveFile(`${run.startedAt.replaceAll(':', '-')}.json`, JSON.stringify(run));

/** Oldest first. */
export function savedRuns(): Run[] {
  return (existsSync(RESULTS) ? readdirSync(RESULTS) : [])
    .filter((name) => name.endsWith('.json'))
    .sort()
    .map((name) => JSON.parse(readFileSync(join(RESULTS, name), 'utf8')) as Run);
}

/** Each row's result from the last of the runs that has it. */
export const resultsOf = (runs: Run[]): Results =>
  new Map(runs.flatMap((run) => run.rows.map((row) => [row.id, { ...row, run }] as const)));
