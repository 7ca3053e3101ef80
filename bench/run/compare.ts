import { CONTENDERS, isOurs, type ContenderName } from '../contenders.js';
import type { Figures } from '../metrics.js';
import { isContended, processesOf, type Load } from '../protocol.js';
import { saveProfile } from '../report/profile.js';
import type { Standing } from '../report/results.js';
import type { Comparison } from '../suites/suite.js';
import { Heat, type Entrant } from './heat.js';
import type { Stage } from './stage.js';
import { summarise } from './statistics.js';

interface Trial extends Entrant {
  score: number;
}

const LONGEST_TRIAL = 400;
/** An entrant that scores this share of its division's best may yet prove to be the best. */
const WITHIN_REACH = 0.75;
const FRONT_RUNNERS = 3;

/** Resolves each contender's best result, fastest first, or none when the store refuses the load. */
export async function compare(stage: Stage, row: Comparison): Promise<Standing[]> {
  const { load } = row;
  const { settings } = stage;
  const peers = (row.peers ?? []).filter((peer) => settings.contenders?.includes(peer) ?? true);
  const contenders = [...(row.ours ?? ['decorator' as const]), ...peers];
  const rounds = settings.rounds ?? row.rounds ?? (isContended(load) ? 3 : 5);
  const duration = settings.duration ?? row.duration ?? (isContended(load) ? 1500 : 400);
  const heat = new Heat(stage, load, duration);

  await stage.dismiss(
    (name, size) => !contenders.includes(name as ContenderName) || size !== processesOf(load),
  );
  const ours: Entrant = { contender: contenders[0]!, tuning: {} };
  if (!(await heat.prepare(ours))) return [];

  const trials: Trial[] = [];
  for (const contender of contenders) trials.push(...(await qualify(heat, contender)));
  const standings = await race(heat, trials, frontRunners(trials, row), rounds);
  if (settings.profile) saveProfile(row.id, await heat.profile(ours));

  standings.sort((a, b) => scoreOf(b.figures, load) - scoreOf(a.figures, load));
  return standings.filter(
    (standing) => standing === standings.find((best) => best.contender === standing.contender),
  );
}

/** Where pauses set the rate, the wait tells contenders apart. */
const scoreOf = (figures: Figures, load: Load): number =>
  load.spread ? 1 / figures.p50! : figures.throughput!;

/** Short rounds that turn one dial at a time, each keeping the best so far. Best first. */
async function qualify(heat: Heat, contender: ContenderName): Promise<Trial[]> {
  const { dials, waitingDials } = CONTENDERS[contender];
  const choices = Object.entries({ ...(isContended(heat.load) && waitingDials), ...dials });
  const trials: Trial[] = [];
  const attempt = async (entrant: Entrant) => {
    const figures = await heat.run(entrant, Math.min(heat.duration / 2, LONGEST_TRIAL));
    trials.push({ ...entrant, score: scoreOf(figures, heat.load) });
    trials.sort((a, b) => b.score - a.score);
  };

  const tuning = Object.fromEntries(choices.map(([name, [first]]) => [name, first]));
  await attempt({ contender, tuning });
  for (const [name, [, ...others]] of choices) {
    const best = trials[0]!.tuning;
    for (const value of others) await attempt({ contender, tuning: { ...best, [name]: value } });
  }
  return trials;
}

/** Front runners run every round. Each other contender runs one, with its best settings. */
async function race(
  heat: Heat,
  trials: Trial[],
  leaders: Trial[],
  rounds: number,
): Promise<Standing[]> {
  const isBestOfItsOwn = (trial: Trial) =>
    trial === trials.find(({ contender }) => contender === trial.contender);
  const entrants = trials
    .map((trial) => ({ trial, leads: leaders.includes(trial), rounds: [] as Figures[] }))
    .filter(({ trial, leads }) => leads || isBestOfItsOwn(trial));

  for (let round = 0; round < rounds; round++) {
    // Back and forth, so that no one always runs first, or after the same neighbour.
    for (const entrant of round % 2 ? entrants.toReversed() : entrants) {
      if (!entrant.leads && round !== rounds >> 1) continue;
      const { contender, tuning } = entrant.trial;
      entrant.rounds.push(await heat.run({ contender, tuning }));
    }
  }
  return entrants.map(({ trial: { contender, tuning }, rounds }) => ({
    contender,
    tuning,
    rounds,
    figures: summarise(rounds),
  }));
}

/** Nest modules race the libraries, unless the row has a target against them alone. */
function frontRunners(trials: Trial[], { targets }: Comparison): Trial[] {
  const isNestApart = targets?.some(({ versus }) => versus === 'nest');
  function divisionOf({ contender }: Trial): string {
    if (isOurs(contender)) return contender;
    const { group } = CONTENDERS[contender];
    return group === 'nest' && !isNestApart ? 'library' : group;
  }
  const ranked = trials.toSorted((a, b) => b.score - a.score);
  return trials.filter((trial) => {
    const division = ranked.filter((other) => divisionOf(other) === divisionOf(trial));
    const isClose = trial.score >= division[0]!.score * WITHIN_REACH;
    return isClose && division.indexOf(trial) < FRONT_RUNNERS;
  });
}
