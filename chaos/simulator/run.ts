import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Plugin } from 'esbuild';
import { bundle } from '../../test/support/bundle.js';
import type { Batch, BatchReport } from './batch.js';
import { type MutantName, mutate } from './mutants.js';

/** Keeping the name of every closure would take a good part of a simulation's time. */
const dropNames: Plugin = {
  name: 'drop-names',
  setup: ({ initialOptions }) => void (initialOptions.keepNames = false),
};

/** Runs the seeds in a process of their own. */
export async function runSeeds(batch: Batch, mutant?: MutantName): Promise<BatchReport> {
  const plugins = mutant ? [dropNames, mutate(mutant)] : [dropNames];
  const program = await bundle('chaos/simulator/batch.ts', { plugins });
  const run = promisify(execFile)(process.execPath, [program, JSON.stringify(batch)], {
    maxBuffer: 2 ** 28,
  });
  return JSON.parse((await run).stdout) as BatchReport;
}
