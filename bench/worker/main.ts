// One contender's process: it loads that contender alone, and does what the runner asks.
import { Session } from 'node:inspector/promises';
import type { ContenderJobs, Endpoint, Kind, Reply, Round } from '../protocol.js';
import type { ContenderModule, Locked } from './contender.js';
import { runRound } from './round.js';

const { file, endpoint } = JSON.parse(process.argv[2]!) as { file: string; endpoint: Endpoint };
const contender = (await import(`./contenders/${file}.js`)) as ContenderModule;
const opened = new Map<string, Locked>();
let openKind: Kind | undefined;

async function lockFor({ load: { kind = 'mutex' }, tuning }: Round): Promise<Locked> {
  if (kind !== openKind) {
    await contender.close?.();
    opened.clear();
    openKind = kind;
  }
  const variant = JSON.stringify(tuning);
  const locked = opened.get(variant) ?? (await contender.open(endpoint, kind, tuning));
  opened.set(variant, locked);
  return locked;
}

const contenderJobs: ContenderJobs = {
  async prepare(round) {
    try {
      const locked = await lockFor(round);
      await locked(`${round.namespace}-first-${round.processIndex}`, () => Promise.resolve());
      return true;
    } catch (error) {
      if ((error as Error).name !== 'LockUsageError') throw error;
      console.error(String(error));
      return false;
    }
  },

  run: async (round) => runRound(await lockFor(round), round),

  async profile(round) {
    const session = new Session();
    session.connect();
    await session.post('Profiler.enable');
    await session.post('Profiler.setSamplingInterval', { interval: 200 });
    await session.post('Profiler.start');
    await contenderJobs.run(round);
    const { profile } = await session.post('Profiler.stop');
    session.disconnect();
    return JSON.stringify(profile);
  },
};

const jobs = { ...contenderJobs, ...(await contender.experiments?.(endpoint)) };
const reply = (message: Reply) => process.send!(message);

process.on('message', ({ job, input }: { job: keyof typeof jobs; input: never }) => {
  jobs[job]!(input).then(
    (result) => reply({ result }),
    (error: Error) => reply({ error: error.stack ?? String(error) }),
  );
});
process.on('disconnect', () => process.exit());
reply({ result: 'ready' });
