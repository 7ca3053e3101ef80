import { Random } from '../random.js';
import { BACKEND_TRAITS, type BackendTrait } from './backend.js';
import { type Fault, FAULTS } from './faults.js';
import { type Feature, FEATURES, type LockStep, type Step, TaskGenerator } from './tasks.js';

/** All that a seed decides in advance. Only the delays of messages are drawn later. */
export interface Scenario {
  seed: number;
  features: Feature[];
  backend: BackendTrait[];
  restartGrace: number;
  breaker: boolean;
  /** For each process, the steps of each of its callers. */
  callers: Step[][][];
  faults: Fault[];
  /** The callers form one cycle, which must get one refusal within so many ms of closing. */
  cycle?: { closesAt: number; within: number };
}

export function drawScenario(seed: number): Scenario {
  const random = new Random(seed, 'scenario');
  const some = <T>(items: readonly T[], oneIn: number) => items.filter(() => random.oneIn(oneIn));
  const processes = random.between(2, 4);
  const setup = { seed, backend: some(BACKEND_TRAITS, 1.6), breaker: !random.oneIn(4) };
  if (random.oneIn(25))
    return { ...setup, restartGrace: 0, faults: [], ...drawCycle(random, processes) };

  const features = some(FEATURES, random.pick([2, 4, 8]));
  const generator = new TaskGenerator(random, features, processes);
  const callers = Array.from({ length: processes }, () =>
    Array.from({ length: random.between(1, 3) }, () => generator.caller()),
  );
  const kinds = some(FAULTS, 3);
  const faults = Array.from({ length: kinds.length && random.between(0, 5) }, (): Fault => {
    const [at, ms] = [
      random.between(0, random.pick([300, 3000, 9000])),
      random.between(1, random.pick([100, 3000, 8000, 25_000])),
    ];
    const pid = random.oneIn(3) ? undefined : random.between(0, processes - 1);
    return { fault: random.pick(kinds), at, ms, pid };
  });
  const losesData = faults.some(({ fault }) => fault === 'wipe' || fault === 'roll-back');
  return {
    ...setup,
    features,
    callers,
    faults,
    restartGrace: losesData || random.oneIn(3) ? 2000 : 0,
  };
}

/** Each member holds a key and then asks for the next one's, while bystanders queue for them too. */
function drawCycle(random: Random, processes: number) {
  const keys = ['a', 'b', 'c', 'd'].slice(0, random.between(2, 4));
  const isLocal = random.oneIn(2);
  const callers = Array.from({ length: processes }, (): Step[][] => []);
  const lock = (key: string, ...steps: Step[]): LockStep => {
    const options = { ttl: 9000, wait: Infinity };
    return { do: 'withLock', keys: [{ key, mode: 'write' }], options, steps };
  };
  const sleep = (ms: number): Step => ({ do: 'sleep', ms });
  const pauses = keys.map(() => random.between(100, random.pick([100, 150, 1000])));
  for (const [index, key] of keys.entries()) {
    const rest = [sleep(pauses[index]!), lock(keys[(index + 1) % keys.length]!)];
    const member: Step = random.oneIn(3)
      ? { do: 'scope', steps: [lock(key), ...rest] }
      : lock(key, ...rest);
    callers[isLocal ? 0 : index % processes]!.push([member]);
    if (random.oneIn(2)) random.pick(callers).push([sleep(random.between(80, 400)), lock(key)]);
  }
  const features: Feature[] = random.oneIn(4) ? ['second store'] : [];
  // The allowance is for the members' first locks and the requests of the search.
  return {
    features,
    callers,
    cycle: { closesAt: Math.max(...pauses), within: isLocal ? 100 + 100 : 1000 + 200 },
  };
}
