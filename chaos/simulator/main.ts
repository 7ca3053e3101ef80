import { randomInt } from 'node:crypto';
import { Command, Option } from 'commander';
import { count } from '../arguments.js';
import { type MutantName, MUTANTS } from './mutants.js';
import { formatReport } from './report.js';
import { runSeeds } from './run.js';

interface Flags {
  seeds: number;
  first: number;
  replay?: number;
  mutant?: MutantName;
}

const program = new Command('npm run simulate --')
  .description('Runs real engines on virtual time under seeded faults, and checks each history.')
  .option('--seeds <number>', 'how many seeds to run', count(1), 5000)
  .option('--first <number>', 'the first of them', count(0), randomInt(1e9))
  .option('--replay <seed>', 'run one seed, and print its scenario and history', count(0))
  .addOption(
    new Option('--mutant <name>', 'put this fault into the library').choices(Object.keys(MUTANTS)),
  )
  .action(async ({ seeds, first, replay, mutant }: Flags) => {
    const batch =
      replay === undefined ? { first, count: seeds } : { first: replay, count: 1, verbose: true };
    console.log(`Running ${batch.count} from seed ${batch.first}`);
    const report = await runSeeds(batch, mutant);
    console.log(formatReport(report));
    if (report.failures.length > 0) process.exitCode = 1;
  });

await program.parseAsync();
