import { FAULTS } from '../../../chaos/simulator/faults.js';
import { type MutantName, MUTANTS } from '../../../chaos/simulator/mutants.js';
import { runSeeds } from '../../../chaos/simulator/run.js';
import { FEATURES } from '../../../chaos/simulator/tasks.js';

const SEEDS = 1500;
const OUTCOMES = ['ok', 'cancelled', 'deadlock', 'LOCK_BUSY', 'LOCK_LOST', 'LOCK_STORE'];

describe('the simulator', () => {
  it('finds no violation in seeds that have every feature, fault and outcome', async () => {
    const { failures, counts } = await runSeeds({ first: 0, count: SEEDS });
    expect(failures).toEqual([]);
    const expected = [
      ...FEATURES.map((name) => `feature ${name}`),
      ...FAULTS.map((name) => `fault ${name}`),
      ...OUTCOMES.map((name) => `outcome ${name}`),
    ];
    expect(expected.filter((name) => !(counts[name] >= 20))).toEqual([]);
  }, 180_000);

  it('replays a seed exactly, in another process and whatever ran before it', async () => {
    const run = async (first, count) =>
      (await runSeeds({ first, count, verbose: true })).simulations;
    const [all, later] = await Promise.all([run(0, 100), run(30, 70)]);
    expect(JSON.stringify(later)).toBe(JSON.stringify(all.slice(30)));
    expect(new Set(all.map(({ history }) => JSON.stringify(history))).size).toBe(100);
  });

  it.each(Object.keys(MUTANTS) as MutantName[])(
    'finds the fault %s',
    async (mutant) => {
      const { symptom } = MUTANTS[mutant];
      const { failures } = await runSeeds({ first: 0, count: SEEDS, until: symptom }, mutant);
      expect(failures.flatMap(({ violations }) => violations.map(({ type }) => type))).toContain(
        symptom,
      );
    },
    180_000,
  );
});
