import { randomInt } from 'node:crypto';
import { Command, Option } from 'commander';
import ms from 'ms';
import { count, duration } from './arguments.js';
import { formatReport, total } from './report.js';
import { defaultLease, runChaos } from './run.js';
import { TOPOLOGIES, urlFor } from './topologies.js';

interface Flags {
  topology?: keyof typeof TOPOLOGIES;
  seed: number;
  duration: number;
  grants?: number;
  faults?: number;
  workers: number;
  callers: number;
  lease?: number;
  shortFaults?: boolean;
  serverFaults?: string[];
  naive?: boolean;
  history?: string;
}

const program = new Command('npm run chaos --')
  .description('Takes locks from several processes under faults, and checks the history.')
  .argument('[url]', 'a running store; faults then hit only the workers and their connections')
  .addOption(
    new Option('--topology <name>', 'servers to start and break (redis, without a URL)').choices(
      Object.keys(TOPOLOGIES),
    ),
  )
  .option('--seed <number>', 'fixes the faults and the calls', count(0), randomInt(1e6))
  .option('--duration <time>', 'no fault starts after this', duration(1000), 30_000)
  .option('--grants <number>', 'a target: end when it is reached, fail if it is not', count(1))
  .option('--faults <number>', 'a target, like --grants', count(1))
  .option('--workers <number>', 'processes', count(2), 6)
  .option('--callers <number>', 'concurrent callers in each process', count(1), 12)
  .option('--lease <time>', 'the ttl of most locks; faults scale with it (1.5 s)', duration(200))
  .option('--short-faults', 'faults of a few seconds under a ttl of 30 s; no lock may be lost')
  .option('--server-faults <names...>', 'only these faults of the servers, each at least once')
  .option('--history <file>', 'keep the history, even of a run that passes')
  .option('--naive', 'test a plain SET NX lock on one Redis, which must fail')
  .action(async (givenUrl: string | undefined, flags: Flags) => {
    const { topology = 'redis', grants = 0, faults = 0 } = flags;
    const { lease = defaultLease(flags.shortFaults) } = flags;
    if (givenUrl !== undefined && flags.topology)
      throw new Error('Give a URL or --topology, not both');
    if (givenUrl !== undefined && flags.serverFaults) {
      throw new Error('--server-faults needs servers that the run starts itself');
    }
    if (flags.naive && !/^rediss?(:|$)/.test(givenUrl ?? topology)) {
      throw new Error('--naive needs a single Redis');
    }

    console.log(`Running with seed ${flags.seed}, for at most ${ms(flags.duration)} of faults`);
    const server = givenUrl === undefined ? await TOPOLOGIES[topology]() : undefined;
    try {
      const url = givenUrl ?? urlFor(server!, lease);
      const target = grants + faults > 0 ? { grants, faults } : undefined;
      const report = await runChaos({ ...flags, lease, url, server, target });
      console.log(formatReport(report));
      if (report.violations.length > 0) throw new Error('The lock is not safe');
      if (!report.outcomes.ok) throw new Error('No call succeeded, so the run shows nothing');
      if (report.grants < grants || total(report.faults) < faults) {
        throw new Error('The target was not reached in time; raise --duration');
      }
    } finally {
      await server?.stop();
    }
  });

await program.parseAsync().catch((error: Error) => program.error(`error: ${error.message}`));
